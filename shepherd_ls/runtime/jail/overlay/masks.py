"""The made-up bottom layers of an overlay. They are named by content and shared by all runs."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import Tree, child, parents
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import digest, remove_tree

PREFIX = "mask-"


def live_mask(layer_store: LayerStore, tree: Tree, real: str) -> str:
    """Whiteouts that hide all of the real folder but the paths that show through.

    It is worked out for each mount, so that a file that the user adds later stays out of the run.
    """
    ways = {folder for path in tree.live for folder in ("", *parents(path))}
    shown = ways.union(tree.live)
    hidden: list[str] = []
    for folder in ways:
        with suppress(OSError):
            hidden += (child(folder, name) for name in os.listdir(f"{real}/{folder}"))
    return _build(layer_store, ways - {""}, {}, set(hidden) - shown)


def skeleton(layer_store: LayerStore, folders: Iterable[str], files: Mapping[str, bytes]) -> str:
    """The private area's mount points and made-up files. In its upper they would be changes."""
    ways = {way for path in (*folders, *files) for way in (*parents(path), path)}
    return _build(layer_store, ways - files.keys(), files, ())


def empty(layer_store: LayerStore) -> str:
    """For an overlay that needs a second layer. CRIU fails on one that spans file systems."""
    if not os.access(path := f"{layer_store.store.path}/empty", os.F_OK):
        os.makedirs(path, exist_ok=True)
    return path


def near(layer_store: LayerStore, path: str) -> str:
    """A path in the store as a mount's options name it: from the layers' folder."""
    return ".." + path.removeprefix(str(layer_store.store.path))


def _build(
    layer_store: LayerStore, folders: Iterable[str], files: Mapping[str, bytes], gone: Iterable[str]
) -> str:
    plan = sorted(folders), sorted(files), sorted(gone)
    name = (
        PREFIX + digest(json.dumps([plan, [digest(files[path]) for path in plan[1]]]).encode())[:16]
    )
    with suppress(FileNotFoundError):
        os.utime(layer_store.folder(name))  # Its age tells whether it is still in use.
        return name
    root = layer_store.store.scratch()
    for path in plan[0]:
        (root / path).mkdir()
    for path in plan[1]:
        (root / path).write_bytes(files[path])
    for path in plan[2]:
        disk.whiteout(f"{root}/{path}")
    disk.make_durable(str(root), (*plan[0], *filter(files.get, files)))
    try:
        root.rename(layer_store.folder(name))
    except OSError:
        remove_tree(root)
        if not os.path.isdir(layer_store.folder(name)):  # Else another run made it first.
            raise
    return name
