"""Stores whose workspace is no longer where it was."""

from __future__ import annotations

import os
from contextlib import closing, suppress
from pathlib import Path

from shepherd_ls.runtime.errors import StoreError
from shepherd_ls.runtime.layers.disk import read_small
from shepherd_ls.runtime.store import Store, remove_tree, store_home


def vanished() -> list[Store]:
    """They are never removed unasked: the folder may be on a disk that is not plugged in."""
    found = []
    for mark in sorted(store_home().glob("*/workspace")):
        store = Store(Path(os.fsdecode(read_small(mark) or b"/")))
        if store.path == mark.parent and not os.path.isdir(store.root):
            found.append(store)
    return found


def former_place(root: Path) -> Path | None:
    """Where this folder was before it was moved or renamed, if it had runs there."""
    inode = b"%d" % os.stat(root).st_ino
    for store in vanished():
        if store.root.name == root.name or read_small(store.path / "inode") == inode:
            return store.root
    return None


def remove(store: Store) -> bool:
    """False if a run is still at work in it."""
    # Nobody can be using one that does not open.
    with closing(store), suppress(StoreError):
        if not (idle := store.try_idle()):
            return False
        idle.release()
    # The database goes first and the mark last, so what a kill leaves is empty, and found again.
    (store.path / "trace.db").unlink(missing_ok=True)
    for part in store.path.iterdir():
        if part.is_dir():
            remove_tree(part)
    remove_tree(store.path)
    return True
