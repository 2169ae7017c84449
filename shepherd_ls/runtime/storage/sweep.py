"""Deleting what nothing names any more.

Work in progress holds layers that no step names yet, and says so with `Store.busy`. While anyone
does, only the layers that dropped runs made themselves are safe to delete: those cannot be reached
without holding the run. All the rest waits until the store is idle.

Rows go before folders, so a kill at any point leaves only garbage for the next sweep.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import ExitStack

from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks import kept_cuts
from shepherd_ls.runtime.storage.marks import Marks
from shepherd_ls.runtime.store import Store, remove_tree
from shepherd_ls.runtime.trace.feed import feed_folder
from shepherd_ls.runtime.trace.log import run_ids


def sweep(layer_store: LayerStore, marks: Marks, orphaned: Collection[str]) -> bool:
    """`orphaned` is what dropped runs made. Returns whether the store was idle."""
    store = layer_store.store
    store.sweep()
    with ExitStack() as stack:
        if idle := store.try_idle():
            stack.enter_context(idle)
        with store.transaction() as db:
            named = marks.of_all()
            layers = {layer for (layer,) in db.execute("SELECT id FROM layers")}
            dead = (layers if idle else layers.intersection(orphaned)) - named
            db.executemany("DELETE FROM layers WHERE id = ?", zip(dead))
            if idle:
                blobs = {key for (key,) in db.execute("SELECT digest FROM blobs")}
                db.executemany("DELETE FROM blobs WHERE digest = ?", zip(blobs - named))
        if idle:
            listed = (layer for (layer,) in store.query("SELECT DISTINCT layer FROM entries"))
            dead |= {*os.listdir(layer_store.path), *listed} - layers
        # A mask is found again by its name, so it has to be gone before the next run starts.
        trash = store.scratch()
        for name in dead:
            if os.path.lexists(layer_store.folder(name)):
                os.rename(layer_store.folder(name), trash / name)
    remove_tree(trash)
    layer_store.drop_manifests(dead)
    kept_cuts.sweep(layer_store, layers - dead)
    _sweep_locks(store)
    unfinished = "SELECT 1 FROM runs WHERE id = ? AND status NOT IN ('done', 'failed', 'stopped')"
    for feed in feed_folder(store).glob("*"):  # That of an interrupted run has its last output.
        if not store.query(unfinished, (feed.name,)):
            feed.unlink(missing_ok=True)
    store.shrink()
    return idle is not None


def _sweep_locks(store: Store) -> None:
    """Taking the lock of something that exists, however briefly, would pass for its owner."""
    runs = set(run_ids(store))
    for name in os.listdir(store.path / "locks"):
        kind, _, subject = name.partition("-")
        stale = {
            **dict.fromkeys(("run", "use", "effects", "owner"), subject not in runs),
            "warm": True,
            "work": not (store.path / "work" / subject).exists(),
            "editor": not (store.path / "editors" / subject).exists(),
        }
        if stale.get(kind) and (lock := store.try_lock(name)):
            with lock:
                (store.path / "locks" / name).unlink(missing_ok=True)
