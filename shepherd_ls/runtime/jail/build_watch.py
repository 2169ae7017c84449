"""When a jail looks for builds that the user has made behind its back."""

from __future__ import annotations

import time

from shepherd_ls.runtime.layers.draft import squash
from shepherd_ls.runtime.layers.snapshot import WORKSPACE, Snapshot
from shepherd_ls.runtime.layers.source_times import after_users_builds
from shepherd_ls.runtime.layers.store import LayerStore

_QUICK = 0.02
_REST = 10
"""A look that is not quick is not repeated within so many times what it took."""


class BuildWatch:
    def __init__(self, layer_store: LayerStore) -> None:
        self._layer_store = layer_store
        self._opened = time.monotonic()
        self._built = 0
        self._not_before = 0.0
        self.due = False
        """Whether the state that was loaded has yet to be looked at."""

    def loaded(self, base: Snapshot, snapshot: Snapshot) -> None:
        """A new run's files were frozen a moment ago, so its start waits for no look."""
        frozen, when = self._layer_store.last_frozen.get(WORKSPACE, ((), 0.0))
        is_new = when > self._opened and base.tree().layers[: len(frozen)] == frozen
        self.due = not (is_new and snapshot == base)
        self._opened, self._built, self._not_before = float("inf"), 0, 0.0

    def look(self, base: Snapshot, snapshot: Snapshot) -> Snapshot:
        """The snapshot, with its sources dated after whatever the user has built from others."""
        if time.monotonic() < self._not_before:
            return snapshot
        began = time.thread_time()
        snapshot, self._built = after_users_builds(self._layer_store, base, snapshot, self._built)
        for tree in snapshot.trees:
            floor = len(base.tree(tree.area).layers)
            snapshot = snapshot.with_tree(squash(self._layer_store, tree, floor))
        took = time.thread_time() - began
        self.due, self._not_before = False, time.monotonic() + _REST * took * (took > _QUICK)
        return snapshot
