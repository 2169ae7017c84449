"""Showing the user's caches on `overlay`: each is an overlay with the real folder at the bottom.

Most keep one upper folder for as long as the jail stays in one line of history, and no step holds
it. A stored cache belongs to the private area: the area's layers lie over the real folder, and its
upper folder is captured as part of the area's.
"""

from __future__ import annotations

import os

from shepherd_ls.runtime.jail.limits import CACHES
from shepherd_ls.runtime.jail.overlay.masks import empty, near
from shepherd_ls.runtime.jail.toolchains.view import ShownCache
from shepherd_ls.runtime.layers.snapshot import Tree
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import digest, remove_tree


class CacheMounts:
    def __init__(self, layer_store: LayerStore, scratch: str) -> None:
        self._layer_store = layer_store
        self._written = f"{scratch}/{CACHES}"

    def forget_writes(self) -> None:
        if os.access(self._written, os.F_OK):
            remove_tree(self._written)

    def plan(self, shown: ShownCache, private: Tree, folder: str, name: str) -> dict[str, object]:
        """The mount. `folder` lasts as long as the cell, and `name` is unique in it."""
        upper, work, lowers = f"{folder}/upper-{name}", f"{folder}/work-{name}", list[str]()
        if shown.cache.stored:
            history = self._layer_store.history(private.layers, shown.slot)
            holders = {entry.layer for entry in history if entry.path == shown.slot}
            lowers = [
                f"{each}/{shown.slot}" for each in reversed(private.layers) if each in holders
            ]
        else:
            upper = f"{self._written}/{digest(os.fsencode(shown.target))[:16]}"
        for path in (upper, work):
            os.makedirs(path, exist_ok=True)
        exists = os.path.isdir(shown.source)
        return {
            "lowers": [*map(_escaped, lowers), near(self._layer_store, empty(self._layer_store))],
            "live": shown.source if exists else None,
            "upper": near(self._layer_store, upper),
            "work": near(self._layer_store, work),
            "optional": True,
        }


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace(":", "\\:").replace(",", "\\,")
