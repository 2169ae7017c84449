"""Which paths are the project's own, by Git's rules and without running Git."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from shepherd_ls.runtime.layers.snapshot import child
from shepherd_ls.runtime.store import digest

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
"""Folders that are absent from the jail and never worth a mention."""

DEFAULTS = """
node_modules/
.venv/
venv/
.tox/
.nox/
target/
.gradle/
.next/
*.egg-info/
*.pyc
.coverage
.DS_Store
.env
.env.*
!.env.example
!.env.sample
"""
"""The rules of a folder that has no `.gitignore`."""

_SECRET = re.compile(
    r"\.env(\..*|rc)?|.*\.(env|pem|key|p12|pfx|keystore|tfvars|tfstate)|\.(netrc|npmrc|pypirc)"
    r"|id_(rsa|ecdsa|ed25519)|\.?(secrets?|credentials)(\..*)?|\.(ssh|aws|gnupg)",
    re.IGNORECASE,
)


def is_secret(name: str) -> bool:
    """Whether an ignored file of this name is kept out of the jail."""
    return _SECRET.fullmatch(name) is not None


def is_git(name: str) -> bool:
    """Whether some file system would take this name for `.git`."""
    return "".join(c for c in name if c.isascii()).rstrip(". ").lower() in (".git", "git~1")


def decode(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "surrogateescape")


@lru_cache(maxsize=1024)
def _compile(text: str) -> Callable[[str], bool | None]:
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in text.split("\n"):
        try:
            patterns += GitIgnoreSpec.from_lines([line.removesuffix("\r")]).patterns
        except (ValueError, re.error):
            continue  # Git passes over a malformed pattern too.
    patterns = [pattern for pattern in patterns if pattern.include is not None]
    spec = GitIgnoreSpec(patterns)
    # Most paths match nothing, which one expression tells far sooner than a loop over them all.
    unnamed = (re.sub(r"\(\?P<\w+>", "(?:", each.regex.pattern) for each in patterns)
    any_of = re.compile("|".join(unnamed), re.DOTALL)
    return lambda path: spec.check_file(path).include if any_of.search(path) else None


@dataclass(frozen=True)
class Rules:
    """The ignore files that bear on one folder, weakest first, each with the way from it."""

    files: tuple[tuple[str, str], ...] = ()
    key: str = ""
    """Changes when the rules do."""

    def plus(self, text: str, way: str = "") -> Rules:
        key = digest(f"{self.key}\0{way}\0{text}".encode(errors="surrogatepass"))
        return Rules((*self.files, (way, text)), key)

    def enter(self, name: str) -> Rules:
        return Rules(tuple((child(way, name), text) for way, text in self.files), self.key)

    def ignores(self, name: str, *, folder: bool) -> bool:
        for way, text in reversed(self.files):
            if (verdict := _compile(text)(child(way, name) + "/" * folder)) is not None:
                return verdict
        return False

    def with_own(self, read: Callable[[str], bytes | None]) -> Rules:
        """Add the rules that the folder itself holds. `read` takes a path inside it."""
        rules = self
        for name in (".git/info/exclude", ".gitignore"):
            if data := read(name):
                rules = rules.plus(decode(data))
        return rules

    @staticmethod
    def of(files: tuple[tuple[str, str], ...]) -> Rules:
        rules = Rules()
        for way, text in files:
            rules = rules.plus(text, way)
        return rules
