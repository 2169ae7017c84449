"""One file of a snapshot, whether a layer holds it or it shows through from the real folder."""

from __future__ import annotations

import os

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.disk import read_small
from shepherd_ls.runtime.layers.snapshot import Snapshot, inside
from shepherd_ls.runtime.layers.store import LayerStore

_LIMIT = 1 << 30


def read(layer_store: LayerStore, snapshot: Snapshot, path: str) -> bytes | None:
    if not isinstance(path, str) or "\0" in path or not (located := snapshot.locate(path)):
        return None
    tree, inner = located
    if entry := layer_store.verdict(tree, inner):
        if entry.size > _LIMIT:
            raise UsageError(f"{path!r} has {entry.size:,} bytes. Read it with `shepherd-ls try`.")
        return layer_store.read(entry) if entry.kind in ("file", "link") else None
    real = os.path.normpath(layer_store.store.root / tree.area / inner)
    shows = any(inside(live, inner) is not None for live in tree.live)
    return read_small(real, os.path.getsize(real)) if shows and _is_plain(real) else None


def _is_plain(path: str) -> bool:
    return os.path.realpath(path) == path and os.path.isfile(path)
