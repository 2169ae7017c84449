"""Which paths are the project's own, by Git's rules and without running Git."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from shepherd_ls.runtime.layers.gitfiles.wildcards import ignore_file
from shepherd_ls.runtime.layers.snapshot import child
from shepherd_ls.runtime.store import digest

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"})
"""Folders that are absent from the jail and never worth a mention, unless Git tracks them."""

OTHER_HISTORIES = frozenset({".jj", ".hg", ".svn", ".sl", ".bzr", ".pijul"})
"""What other version control systems have for `.git`. They are ignored whatever the rules say."""

LARGEST_RULES = 1 << 20
"""Of a larger ignore file only the start is read, since each rule costs the host time."""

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
    return name.encode("ascii", "ignore").decode().rstrip(". ").lower() in (".git", "git~1")


def in_history(path: str) -> bool:
    """Whether a path lies in the folder of any version control system."""
    return any(name in OTHER_HISTORIES or is_git(name) for name in path.split("/"))


def decode(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "surrogateescape")


@dataclass(frozen=True)
class Rules:
    """The ignore files that bear on one folder, weakest first, each with the way from it."""

    files: tuple[tuple[str, str], ...] = ()
    fold_case: bool = False
    key: str = ""
    """Changes when the rules do."""

    def plus(self, text: str, way: str = "") -> Rules:
        key = digest(f"{self.key}\0{way}\0{text}".encode(errors="surrogatepass"))
        return Rules((*self.files, (way, text)), self.fold_case, key)

    def plus_file(self, data: bytes | None) -> Rules:
        return self.plus(decode(data)) if data else self

    def enter(self, name: str) -> Rules:
        files = tuple((child(way, name), text) for way, text in self.files)
        return Rules(files, self.fold_case, self.key)

    def ignores(self, name: str, *, folder: bool) -> bool:
        if name in OTHER_HISTORIES:
            return True
        for way, text in reversed(self.files):
            verdict = ignore_file(text, self.fold_case)(os.fsencode(child(way, name)), folder)
            if verdict is not None:
                return verdict
        return False

    @staticmethod
    def of(files: tuple[tuple[str, str], ...], *, fold_case: bool = False) -> Rules:
        rules = Rules((), fold_case, str(fold_case))
        for way, text in files:
            rules = rules.plus(text, way)
        return rules
