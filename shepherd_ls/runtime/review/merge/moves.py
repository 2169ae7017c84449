"""Following a proposal's files when the user moves them.

Nothing records a move, so it is inferred from a file that is gone and one that is new. The move is
sure if one new file, and no other, still holds every line of the old one. A file that is only much
alike may as well be a sibling, such as `prod.yml` beside a deleted `staging.yml`: that is a guess,
which is offered and never acted on unasked.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import NamedTuple

from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks import renames
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import Changeset, FileChange
from shepherd_ls.runtime.review.hunks.text import Codec
from shepherd_ls.runtime.review.merge.files import Files

_PATIENCE = 2.0
"""Seconds for which a search that found nothing is not repeated: it scans the workspace."""


class Move(NamedTuple):
    path: str
    is_sure: bool


Finder = Callable[[FileChange], Move | None]


class Moves:
    def __init__(self, layer_store: LayerStore, today: Callable[[], Snapshot]) -> None:
        self._layer_store = layer_store
        self._today = today
        self._mutex = threading.Lock()
        self._missed: dict[str, float] = {}
        self._found: dict[str, Move] = {}

    @property
    def known(self) -> dict[str, str]:
        """Where each file was last found, by its path in the proposal."""
        return {path: move.path for path, move in self._found.items()}

    def finder(self, changeset: Changeset, files: Files, *, fresh: bool = False) -> Finder:
        """Says where a missing file went, with one scan at most. `fresh` trusts no old search."""
        searched: list[dict[str, Move]] = []

        def find(change: FileChange) -> Move | None:
            with self._mutex:
                known = self._found.get(change.path)
                if known and not fresh and isinstance(files.read(known.path), Content):
                    return known
                now = time.monotonic()
                if not searched:
                    if not (fresh or known) and now < self._missed.get(change.path, 0):
                        return None
                    with self._layer_store.store.busy():
                        searched.append(self._search(changeset))
                if found := searched[0].get(change.path):
                    if known and known.is_sure and known.path == found.path:
                        return known  # It was seen there whole, and has been edited since.
                    self._found = self._found | {change.path: found}
                else:
                    self._found = {k: v for k, v in self._found.items() if k != change.path}
                    self._missed[change.path] = now + _PATIENCE
                return found

        return find

    def _search(self, changeset: Changeset) -> dict[str, Move]:
        layer_store, today = self._layer_store, self._today()
        since = changes(layer_store, changeset.base, today).files
        new = {
            change.path: Content.of(layer_store, change.new)
            for change in since
            if change.new and not change.old and change.path not in changeset.by_path
        }
        if not new:
            return {}

        def exists(path: str) -> bool:
            located = today.locate(path)
            return bool(located and (entry := layer_store.entry(*located)) and not entry.is_folder)

        lost = [
            file
            for file in changeset.files
            if file.new and not exists(file.source) and not exists(file.path)
        ]
        # The user's other moves compete, so that a look-alike of another file is not taken.
        gone = {c.path: Content.of(layer_store, c.old) for c in since if c.old and not c.new}
        pairs = renames.match(gone, new)
        found = {file.path: pairs[file.source] for file in lost if file.source in pairs}
        taken = set(pairs.values())
        accepted = {file.path: file.new for file in lost if file.new and file.path not in found}
        found |= renames.match(accepted, {p: c for p, c in new.items() if p not in taken})
        judge = _Judge(gone, new)
        return {
            file.path: Move(found[file.path], judge.is_sure(file, found[file.path]))
            for file in lost
            if file.path in found
        }


class _Judge:
    def __init__(self, gone: Mapping[str, Content], new: Mapping[str, Content]) -> None:
        self._gone = {path: _lines(content) for path, content in gone.items()}
        self._new = {path: _lines(content) for path, content in new.items()}

    def is_sure(self, change: FileChange, target: str) -> bool:
        # Any of its hunks may have been accepted before the move.
        lines, there = _lines(change.old or change.new), self._new[target]
        for hunk in change.texts:
            if {line.strip() for line in hunk.new} <= there:
                lines = lines - {line.strip() for line in hunk.old}
        if not (lines <= there or _lines(change.new) <= there):
            return False
        # Among equal files only the names can tell which went where.
        rivals = [p for p, other in self._new.items() if p != target and lines <= other]
        rivals += [p for p, other in self._gone.items() if p != change.source and other == there]
        ours = _likeness(change.source, target)
        return all(
            _likeness(p, target if p in self._gone else change.source) < ours for p in rivals
        )


def _likeness(one: str, other: str) -> int:
    """How many names two paths have in common at their ends."""
    names = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], names)))


def _lines(content: Content | None) -> frozenset[bytes]:
    """A text's lines, however they are indented and ended. Other content is one line."""
    if content is None or not content.is_text:
        return frozenset([content.data] if content else ())
    return frozenset(map(bytes.strip, Codec.detect(content.data).unwrap(content.data).splitlines()))
