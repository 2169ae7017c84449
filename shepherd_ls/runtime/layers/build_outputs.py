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
from shepherd_ls.runtime.layers.ignore import OTHER_HISTORIES, in_history
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import Snapshot, Tree, child
from shepherd_ls.runtime.layers.store import LayerStore

_NEVER_BUILT = OTHER_HISTORIES | {".git", ".idea", ".vscode"}
_PACKAGES = ("/node_modules", "/site-packages")
"""Large, and an install shows at their top level, so the walk goes no deeper."""
_MOST = 50_000
"""After so many entries the walk ends, and takes it that the user has just built."""


def newest_shown(layer_store: LayerStore, tree: Tree, since: int) -> int:
    """The mtime of the user's newest file that shows through the tree, or 0 if before `since`."""
    if tree.git:
        return 0
    now, count, recent = time.time_ns(), 0, []
    root = os.path.normpath(layer_store.store.root / tree.area)
    for folder, stamps in _walk(root, tree.live):
        if (count := count + len(stamps)) > _MOST:
            return now
        for name, seen in stamps.items():
            # A time in the future cannot be outdone, and is no build's.
            if not stat.S_ISDIR(seen[0]) and since < seen[2] <= now and not name.endswith(".log"):
                recent.append((seen[2], child(folder, name)))
    recent.sort(reverse=True)
    return next((at for at, path in recent if not layer_store.verdict(tree, path)), 0)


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


def _walk(root: str, live: tuple[str, ...]) -> Iterator[tuple[str, dict[str, disk.Stamp]]]:
    """Each folder that shows through, or holds a large file that does, with what shows in it."""
    folders = []
    for path in live:
        full = f"{root}/{path}"
        if _NEVER_BUILT.isdisjoint(path.split("/")) and os.path.realpath(full) == full:
            with suppress(OSError):
                if stat.S_ISDIR((status := os.lstat(full)).st_mode):
                    folders.append(path)
                else:
                    above, _, name = path.rpartition("/")
                    yield above, {name: disk.stamp(status)}
    for folder in folders:
        stamps = disk.listing(f"{root}/{folder}")
        if not f"/{folder}".endswith(_PACKAGES):
            inner = (name for name, seen in stamps.items() if stat.S_ISDIR(seen[0]))
            folders += (f"{folder}/{name}" for name in inner if name not in _NEVER_BUILT)
        yield folder, stamps
