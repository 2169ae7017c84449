"""Freezing the user's files: one stack of layers for each folder, which all runs share."""

from __future__ import annotations

import math
import os
import time
from dataclasses import replace

from shepherd_ls.runtime.layers.copiers import CopierFailed
from shepherd_ls.runtime.layers.draft import Draft, squash
from shepherd_ls.runtime.layers.scan import Progress as Progress
from shepherd_ls.runtime.layers.scan import Scan
from shepherd_ls.runtime.layers.snapshot import Snapshot, Tree
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import Store

_MANY = 1000
"""After so many files, the rest are worth starting other processes for."""


def freeze(layer_store: LayerStore, area: str, progress: Progress, *, git: bool = False) -> Tree:
    """The folder as it is now. Only what changed since the last call is copied."""
    store = layer_store.store
    key = os.fsencode(area)
    with store.wait_for("freeze") as wait:
        while not (lock := store.try_lock("freeze")):
            progress(0)
            wait.pause()
    with lock, store.busy():
        rows = store.query("SELECT snapshot FROM frozen WHERE area = ?", (key,))
        before = Snapshot.load(store, rows[0][0]).tree(area) if rows else Tree(area, git=git)
        if layer_store.missing(before):  # Only a copy, so the damage ends with the older runs.
            _forget(store, key)
            rows, before = [], Tree(area, git=git)
        try:
            scan, tree = _scan(layer_store, before, progress, _MANY)
        except CopierFailed:
            scan, tree = _scan(layer_store, before, progress, math.inf)
        newly_live = {*tree.live, *tree.secrets}.difference(before.live, before.secrets)
        tree = squash(layer_store, _uncover(layer_store, tree, newly_live), floor=1)
        if tree != before or scan.updated or not rows:
            with store.transaction() as db:
                saved = Snapshot((tree,)).save(store)
                db.execute("REPLACE INTO frozen VALUES (?, ?)", (key, saved))
                db.executemany(
                    "DELETE FROM scans WHERE area = ? AND folder = ?",
                    ((key, folder) for folder in scan.unvisited),
                )
                db.executemany(
                    "REPLACE INTO scans VALUES (?, ?, ?)",
                    ((key, folder, seen) for folder, seen in scan.updated.items()),
                )
        layer_store.feeds[area].end()
        layer_store.last_frozen[area] = (tree.layers, time.monotonic())
        return tree


def _scan(
    layer_store: LayerStore, before: Tree, progress: Progress, many: float
) -> tuple[Scan, Tree]:
    with Draft(layer_store, before) as draft:
        scan = Scan(layer_store, before, draft, progress, many)
        return scan, scan.run().plus(draft.seal())


def compact(layer_store: LayerStore) -> bool:
    """Let go of frozen copies of what the user has since deleted or replaced. True if any."""
    store, changed = layer_store.store, False
    if not (lock := store.try_lock("freeze")):
        return False
    with lock, store.busy():
        for key, saved in store.query("SELECT area, snapshot FROM frozen"):
            (tree,) = Snapshot.load(store, saved).trees
            if layer_store.missing(tree) or not (store.root / tree.area).is_dir():
                _forget(store, key)
                changed = True
            elif _is_mostly_dead(layer_store, tree):
                rebuilt = Snapshot((_rebuild(layer_store, tree),))
                with store.transaction() as db:
                    db.execute("REPLACE INTO frozen VALUES (?, ?)", (key, rebuilt.save(store)))
                changed = True
    return changed


def _is_mostly_dead(layer_store: LayerStore, tree: Tree) -> bool:
    """Rebuilding links every file, so it waits until a fifth of the stack is hidden."""
    if len(tree.layers) < 2:
        return False
    held = sum(size for _, size in layer_store.sizes(tree.layers).values())
    return sum(entry.size for entry in layer_store.walk(tree)) < 0.8 * held


def _forget(store: Store, key: bytes) -> None:
    with store.transaction() as db:
        db.execute("DELETE FROM frozen WHERE area = ?", (key,))
        db.execute("DELETE FROM scans WHERE area = ?", (key,))


def _uncover(layer_store: LayerStore, tree: Tree, live: set[str]) -> Tree:
    """Rebuild the stack if an old copy or deletion would hide a path that may show through."""
    hides = any(
        entry.path == path or entry.kind != "folder"
        for path in live
        for entry in layer_store.history(tree.layers, path)
    )
    return _rebuild(layer_store, tree) if hides else tree


def _rebuild(layer_store: LayerStore, tree: Tree) -> Tree:
    """The same files in one layer, by hard links."""
    with Draft(layer_store) as draft:
        for entry in layer_store.walk(tree):
            draft.share(entry._replace(kind="folder") if entry.is_folder else entry)
        return replace(tree, layers=()).plus(draft.seal())
