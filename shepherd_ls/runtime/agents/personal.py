"""What comes along from the user's own set-up of an agent. Only what a profile names is read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.ignore import is_secret
from shepherd_ls.runtime.plainfile import decode, read_plain

MOST_BYTES = 32_000_000
_MOVED = {".claude": "CLAUDE_CONFIG_DIR", ".codex": "CODEX_HOME", ".config": "XDG_CONFIG_HOME"}
_SKIPPED = (".git", ".system", "node_modules", "__pycache__", ".venv")
_NOT_JSON = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_LAST_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


def users_path(name: str) -> Path:
    """A path of the home folder, wherever the user's variables have moved it."""
    top, _, rest = name.partition("/")
    moved = os.environ.get(_MOVED.get(top, ""))
    return Path(moved, rest) if moved else Path.home() / name


def users_text(name: str) -> str:
    path = users_path(name)
    return decode(read_plain(path) or b"", path)


def users_choices(name: str, keys: Iterable[str]) -> dict[str, str]:
    """These settings alone: the same file can hold hooks and keys."""
    import json
    import tomllib

    if not (text := users_text(name).strip()):
        return {}
    try:
        if name.endswith(".toml"):
            table = tomllib.loads(text)
        else:
            table = dict(json.loads(_LAST_COMMA.sub(r"\1", _NOT_JSON.sub(r"\1", text))))
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{users_path(name)} cannot be read: {error}. Correct it.") from error
    return {key: table[key] for key in keys if isinstance(table.get(key), str)}


def users_files(names: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Each file at or under these paths, by its place in the home folder. Links are followed."""
    for name in names:
        top, seen = users_path(name), set()
        if top.is_file():
            yield name, top
        for folder, folders, files in os.walk(top, followlinks=True):
            real = Path(folder).resolve()
            if real in seen or top.resolve().parent.is_relative_to(real):  # It leads back up.
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(each for each in folders if each not in _SKIPPED)
            for path in (Path(folder, each) for each in sorted(files)):
                if path.is_file() and not (is_secret(path.name) or is_secret(path.resolve().name)):
                    yield f"{name}/{path.relative_to(top)}", path
