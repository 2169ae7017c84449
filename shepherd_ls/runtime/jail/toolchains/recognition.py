"""Telling which toolchains a run uses, by its project's files and the commands that it calls."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from shepherd_ls.runtime.layers.disk import read_small
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Snapshot, parents
from shepherd_ls.runtime.layers.store import LayerStore

_MANY = 2000
"""What was found in a first layer of so many files is written down for the next process."""
_found: dict[str, list[str]] = {}
_BEFORE_A_COMMAND = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[!{]|if|then|else|do|while|until|time|timeout|env|exec|nice|nohup"
    r"|xargs|command|(.*/)?((ba|z)?sh|python[\d.]*)"
)


def is_wrapper(program: str) -> bool:
    """Whether it is likely to start other tools, which its command line does not name."""
    return program in ("make", "just", "task") or program.endswith(".sh")


def calls(command: str) -> Iterator[tuple[str, str]]:
    """The programs that a command line seems to start, each with its next word.

    A wrong guess costs only time, so this does not parse the shell's grammar.
    """
    for part in re.split(r"""[;&|()`\n"']""", command[: 1 << 14]):
        words = part.split()
        for index, word in enumerate(words):
            if not _BEFORE_A_COMMAND.fullmatch(word):
                yield os.path.basename(word), "".join(words[index + 1 : index + 2])
                break


class Markers:
    """Finds files by name at any depth. A layer never changes, so each is searched once."""

    def __init__(self, layer_store: LayerStore, names: frozenset[str]) -> None:
        self._store = layer_store.store
        self._names = sorted(names)

    def find(self, snapshot: Snapshot) -> dict[str, set[str]]:
        """For each name, the folders that hold such a file, by absolute path."""
        folders: dict[str, set[str]] = {}
        for tree in snapshot.trees:
            if tree.area == PRIVATE or tree.git:
                continue
            for layer in tree.layers:
                for path in self._search(layer, first=layer == tree.layers[0]):
                    if not any(folder in tree.live for folder in parents(path)):
                        full = os.path.normpath(f"{self._store.root}/{tree.area}/{path}")
                        folders.setdefault(os.path.basename(full), set()).add(os.path.dirname(full))
        return folders

    def _search(self, layer: str, *, first: bool) -> list[str]:
        key = json.dumps([layer, self._names])
        if (paths := _found.get(key)) is None:
            if len(_found) > 4096:
                _found.clear()
            if not first or (paths := self._noted(key)) is None:
                paths = self._read(layer, key if first else None)
            _found[key] = paths
        return paths

    def _noted(self, key: str) -> list[str] | None:
        with suppress(ValueError, KeyError, TypeError):
            return list(json.loads(read_small(self._store.path / "markers") or b"")[key])
        return None

    def _read(self, layer: str, key: str | None) -> list[str]:
        rows = self._store.query(
            "SELECT path FROM entries WHERE layer = ? AND kind IN ('file', 'link')", (layer,)
        )
        names = set(map(os.fsencode, self._names))
        paths = [
            os.fsdecode(path)
            for (path,) in rows
            # What was installed has manifests of its own, which say nothing of the project.
            if path.rpartition(b"/")[2] in names and not re.search(rb"_modules/|-packages/", path)
        ]
        if key and len(rows) > _MANY:
            with suppress(OSError):  # It is only a cache, and half of it does not parse.
                (self._store.path / "markers").write_text(json.dumps({key: paths}))
        return paths
