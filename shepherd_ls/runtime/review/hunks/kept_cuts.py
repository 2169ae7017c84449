"""The hunks of large files, kept in the store so that a list of runs reads none of those files.

It is only a cache: what is missing or torn is cut again. Layers never change, so their ids name it.
"""

from __future__ import annotations

import marshal
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shepherd_ls.runtime.layers.snapshot import Entry
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import digest

MOST_LINES = 4096
"""Hunks with more lines than this are not worth a second copy."""
_VERSION = 1
"""Raise it with any change to a hunk's fields or words, so that the kept ones are cut again."""


class Cut(NamedTuple):
    binary: bool
    raw: bool
    hunks: list[tuple[Any, ...]]
    """The fields of each."""


def read(
    layer_store: LayerStore, path: str, old: Entry, new: Entry, *, structured: bool
) -> Cut | None:
    with suppress(OSError):
        stored = _place(layer_store, path, old, new, structured).read_bytes()
        if stored[:32].decode("latin-1") == digest(stored[32:]):
            return Cut(*marshal.loads(stored[32:]))
    return None


def write(
    layer_store: LayerStore, path: str, old: Entry, new: Entry, cut: Cut, *, structured: bool
) -> None:
    place, data = _place(layer_store, path, old, new, structured), marshal.dumps(tuple(cut), 4)
    with suppress(OSError):
        place.parent.mkdir(exist_ok=True)
        place.write_bytes(digest(data).encode() + data)


def sweep(layer_store: LayerStore, layers: Container[str]) -> None:
    """Remove those that name any other layer than these."""
    for place in (layer_store.store.path / "cuts").glob("*"):
        if not all(layer in layers for layer in place.name.split("-")[:2]):
            place.unlink(missing_ok=True)


def _place(layer_store: LayerStore, path: str, old: Entry, new: Entry, structured: bool) -> Path:
    terms = digest(os.fsencode(f"{_VERSION} {structured} {path}"))
    return layer_store.store.path / "cuts" / f"{old.layer}-{new.layer}-{terms}"
