"""How new the build outputs in a view are.

Nothing says which files a build made, so every file that is not the project's own counts as one.
Counting too many costs a needless rebuild; counting too few gives a wrong program.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.changes import candidates
from shepherd_ls.runtime.layers.folder_dates import NEVER_BUILT, outputs
from shepherd_ls.runtime.layers.ignore import in_history
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import Snapshot, Tree, child
from shepherd_ls.runtime.layers.store import LayerStore


def newest_shown(layer_store: LayerStore, tree: Tree, since: int) -> int:
    """The mtime of the user's newest file that shows through the tree, or 0 if before `since`."""
    if tree.git:
        return 0
    root = os.path.normpath(layer_store.store.root / tree.area).rstrip("/") + "/"
    live = dict(_live(root, tree))
    tops = {root + path: status for path, status in live.items() if stat.S_ISDIR(status.st_mode)}
    folders, now = layer_store.folder_dates.since(tops, since), time.time_ns()
    if folders is None:
        return now  # There is too much to look at, so the user may have just built.

    def newest(folder: str, stamps: dict[str, disk.Stamp], floor: int) -> int:
        # A time in the future cannot be outdone, and is no build's.
        made = [(at, name) for name, at in outputs(stamps).items() if floor < at <= now]
        for at, name in sorted(made, reverse=True):
            if not layer_store.verdict(tree, child(folder, name)):
                return at
        return floor

    found = newest("", {path: disk.stamp(status) for path, status in live.items()}, since)
    for folder in sorted(folders, key=folders.__getitem__, reverse=True):
        if folders[folder] > found:
            found = newest(folder.removeprefix(root), disk.listing(folder), found)
    return found if found > since else 0


def newest_stored(layer_store: LayerStore, origin: Snapshot, maker: Tree, view: Tree) -> int:
    """The mtime of the newest output that `maker` has gained since `origin` and `view` shows."""
    base, scope = origin.tree(maker.area), Scope(layer_store, origin, maker)
    now, made = time.time_ns(), []
    for path, entry in candidates(layer_store, base, maker, scope).items():
        if entry.kind != "file" or entry.layer in base.layers or path.endswith(".log"):
            continue
        is_output = scope.is_foreign(path) or scope.is_ignored(path)
        if is_output and not (scope.is_cache(path) or in_history(path)):
            made.append((layer_store.modified(entry), path))
    for modified, path in sorted(made, reverse=True):
        shown = layer_store.entry(view, path)
        if shown and layer_store.modified(shown) == modified <= now:
            return modified
    return 0


def _live(root: str, tree: Tree) -> Iterator[tuple[str, os.stat_result]]:
    """The folders and large files that show through, and may be or hold outputs."""
    for path in tree.live:
        if NEVER_BUILT.isdisjoint(path.split("/")) and os.path.realpath(root + path) == root + path:
            with suppress(OSError):
                yield path, os.lstat(root + path)
