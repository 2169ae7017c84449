"""Telling a step that only wrote large files again, byte for byte, so that it need not be stored.

The files then keep their earlier dates. Builds go by which file is newer, so that is allowed only
if it changes no such order: nothing else was written since, and they came in the same order.
"""

from __future__ import annotations

from shepherd_ls.runtime.layers.snapshot import Entry, Tree
from shepherd_ls.runtime.layers.store import LayerStore

_LARGE = 1 << 20
_FEW = 400


def changes_nothing(layer_store: LayerStore, below: Tree, layer: str) -> bool:
    count, size = layer_store.sizes([layer])[layer]
    if size < _LARGE or count > _FEW:
        return False
    pairs: list[tuple[Entry, Entry]] = []
    for new in layer_store.manifest(layer):
        old = layer_store.entry(below, new.path)
        if old is None or (old.mode, old.size) != (new.mode, new.size):
            return False
        if new.kind == old.kind == "file":
            pairs.append((old, new))
        elif not (new.kind == "folder" and old.is_folder):
            return False
    return _keeps_order(layer_store, below, pairs) and all(
        layer_store.same_content(old, new) for old, new in pairs
    )


def _keeps_order(layer_store: LayerStore, below: Tree, pairs: list[tuple[Entry, Entry]]) -> bool:
    dates = sorted((layer_store.modified(old), layer_store.modified(new)) for old, new in pairs)
    if any(new < old for old, new in dates) or dates != sorted(dates, key=lambda pair: pair[1]):
        return False
    first = min(below.layers.index(old.layer) for old, _ in pairs)
    lower, since, earliest = below.layers[:first], below.layers[first:], dates[0][0]
    if sum(count for count, _ in layer_store.sizes(since).values()) > _FEW:
        return False
    rewritten = {old.path for old, _ in pairs}
    others = (e for e in layer_store.flatten(since).values() if e.path not in rewritten)
    return layer_store.created(lower) < earliest and all(
        layer_store.modified(entry) < earliest for entry in others if entry.kind == "file"
    )
