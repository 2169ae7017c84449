"""Following a proposal's files when the user moves them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks import renames
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import Changeset, FileChange
from shepherd_ls.runtime.review.merge.files import Files

_PATIENCE = 2.0
"""Seconds for which a search that found nothing is not repeated: it scans the workspace."""


class Moves:
    def __init__(self, layer_store: LayerStore, today: Callable[[], Snapshot]) -> None:
        self._layer_store = layer_store
        self._today = today
        self._mutex = threading.Lock()
        self._missed: dict[str, float] = {}
        self.known: dict[str, str] = {}
        """Where each file was last found, by its path in the proposal."""

    def finder(
        self, changeset: Changeset, files: Files, *, fresh: bool = False
    ) -> Callable[[FileChange], str | None]:
        """Says where a missing file went, with one scan at most. `fresh` trusts no old search."""
        searched: list[dict[str, str]] = []

        def find(change: FileChange) -> str | None:
            with self._mutex:
                known = self.known.get(change.path)
                if known and not fresh and isinstance(files.read(known), Content):
                    return known
                now = time.monotonic()
                if not searched:
                    if not (fresh or known) and now < self._missed.get(change.path, 0):
                        return None
                    with self._layer_store.store.busy():
                        searched.append(self._search(changeset))
                if found := searched[0].get(change.path):
                    self.known = self.known | {change.path: found}
                else:
                    self.known = {k: v for k, v in self.known.items() if k != change.path}
                    self._missed[change.path] = now + _PATIENCE
                return found

        return find

    def _search(self, changeset: Changeset) -> dict[str, str]:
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
        return found | renames.match(accepted, {p: c for p, c in new.items() if p not in taken})
