"""What the runs of a project will see of the user's toolchains, for `doctor`."""

from __future__ import annotations

import os
from itertools import islice
from typing import Any

from shepherd_ls.runtime.jail.toolchains.custom import all_rows
from shepherd_ls.runtime.jail.toolchains.folders import SYSTEM
from shepherd_ls.runtime.jail.toolchains.selection import Toolchains
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.settings import Settings

_MOST_FOLDERS = 50_000
_NOT_SOURCES = {"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"}


def describe(layer_store: LayerStore, settings: Settings) -> dict[str, Any]:
    """Names only: a value could be private, and this is what users paste into a bug report."""
    names = {name for row in all_rows(settings) for name in row.markers}
    projects = _projects(str(layer_store.store.root), names)
    view = Toolchains(layer_store, settings, ()).view_of(projects, Snapshot(()))
    return {
        "rows": [
            {
                "name": row.name,
                "caches": [
                    c.source for c in view.caches if c.row is row and os.path.isdir(c.source)
                ],
                "configs": [config.source for config in view.configs if config.row is row],
            }
            for row in view.rows
        ],
        "readable": [
            path for path in view.readable if not (path in SYSTEM or view.is_cached(path))
        ],
        "hidden": sorted(view.secrets),
    }


def _projects(root: str, names: set[str]) -> dict[str, set[str]]:
    """A run looks in its snapshot, which would take too long to make for this."""
    found: dict[str, set[str]] = {}
    for folder, folders, files in islice(os.walk(root), _MOST_FOLDERS):
        if folder != root and not _NOT_SOURCES.isdisjoint(files):
            folders.clear()
            continue
        folders[:] = (name for name in folders if name not in (".git", "node_modules"))
        for name in names.intersection(files):
            found.setdefault(name, set()).add(folder)
    return found
