"""How new the build outputs in a view are.

Nothing says which files a build made, so every file that is not the project's own counts as one.
Counting too many costs a needless rebuild; counting too few gives a wrong program.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from shepherd_ls.runtime.layers.changes import candidates
from shepherd_ls.runtime.layers.ignore import OTHER_HISTORIES, in_history
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import Snapshot, Tree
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
    now, recent = time.time_ns(), []
    root = os.path.normpath(layer_store.store.root / tree.area)
    for count, (path, modified) in enumerate(_walk(root, tree.live)):
        if count > _MOST:
            return now
        # A time in the future cannot be outdone, and is no build's.
        if since < modified <= now and not path.endswith(".log"):
            recent.append((modified, path))
    recent.sort(reverse=True)
    return next((at for at, path in recent if not layer_store.verdict(tree, path)), 0)


def newest_stored(layer_store: LayerStore, origin: Snapshot, maker: Tree, view: Tree) -> int:
    """The mtime of the newest output that `maker` has gained since `origin` and `view` shows."""
    base, scope = origin.tree(maker.area), Scope(layer_store, origin, maker)
    now, made = time.time_ns(), []
    for path in candidates(layer_store, base, maker, scope):
        if scope.is_cache(path) or in_history(path) or path.endswith(".log"):
            continue
        if scope.is_foreign(path) or scope.is_ignored(path):
            entry = layer_store.entry(maker, path)
            if entry and entry.kind == "file" and entry != layer_store.entry(base, path):
                made.append((layer_store.modified(entry), path))
    for modified, path in sorted(made, reverse=True):
        shown = layer_store.entry(view, path)
        if shown and layer_store.modified(shown) == modified <= now:
            return modified
    return 0


def _walk(root: str, live: tuple[str, ...]) -> Iterator[tuple[str, int]]:
    """Each entry below the live folders, with its mtime; 0 for a folder. No link is followed."""
    folders = [
        path
        for path in live
        if _NEVER_BUILT.isdisjoint(path.split("/"))
        and os.path.realpath(f"{root}/{path}") == f"{root}/{path}"
    ]
    for folder in folders:
        deeper = not f"/{folder}".endswith(_PACKAGES)
        with suppress(OSError):
            if not os.path.isdir(full := f"{root}/{folder}"):
                yield folder, os.lstat(full).st_mtime_ns
                continue
            with os.scandir(full) as entries:
                for entry in entries:
                    path = f"{folder}/{entry.name}"
                    if not entry.is_dir(follow_symlinks=False):
                        with suppress(FileNotFoundError):
                            yield path, entry.stat(follow_symlinks=False).st_mtime_ns
                    elif deeper and entry.name not in _NEVER_BUILT:
                        folders.append(path)
                        yield path, 0
