"""Building a new layer, and squashing a deep stack of them."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from dataclasses import replace

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.copiers import Copiers
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Entry, Tree, parents
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import remove_tree

DEPTH = 24
"""How many layers may pile up above a floor. overlayfs takes one page of mount options."""


class Draft:
    """A layer in the making, to go on top of `below`. Use it as a context manager."""

    def __init__(self, layer_store: LayerStore, below: Tree | None = None) -> None:
        self._layer_store = layer_store
        self._below = below
        self._root = ""
        self._entries: dict[str, Entry] = {}
        self._copiers: Copiers | None = None

    def __enter__(self) -> Draft:
        return self

    def __exit__(self, *_: object) -> None:
        if self._copiers:
            self._copiers.close()
        if self._root:
            remove_tree(self._root)

    def __len__(self) -> int:
        return len(self._entries)

    def folder(self, path: str, mode: int = 0o755, *, opaque: bool = False) -> None:
        known = self._entries.get(path)
        if known is None or not known.is_folder:
            os.mkdir(self._place(path))
        opaque = opaque or (known is not None and known.kind != "folder")
        if opaque:
            disk.mark_opaque(f"{self._root}/{path}")
        self._entries[path] = Entry("", path, "opaque" if opaque else "folder", mode)

    def write(
        self,
        path: str,
        data: bytes,
        mode: int = 0o644,
        *,
        ignored: bool = False,
        modified: int | None = None,
    ) -> None:
        with open(self._place(path), "xb") as file:
            file.write(data)
            os.fchmod(file.fileno(), mode)
        if modified is not None:
            os.utime(f"{self._root}/{path}", ns=(modified, modified))
        self._entries[path] = Entry("", path, "file", mode, len(data), ignored)

    def link(self, path: str, target: bytes, *, ignored: bool = False) -> None:
        os.symlink(target, os.fsencode(self._place(path)))
        self._entries[path] = Entry("", path, "link", 0o777, len(target), ignored)

    def copy(self, path: str, source: str, mode: int, *, ignored: bool = False) -> None:
        """Copy what is not a folder. `mode` is its `st_mode`."""
        if stat.S_ISLNK(mode):
            self.link(path, os.readlink(os.fsencode(source)), ignored=ignored)
        elif stat.S_ISREG(mode):
            copied = disk.copy_file(source, self._place(path), mode)
            self._entries[path] = Entry("", path, "file", mode & 0o777, copied.st_size, ignored)
        elif stat.S_ISFIFO(mode):
            os.mkfifo(self._place(path), mode & 0o777)
            self._entries[path] = Entry("", path, "special", mode & 0o777)
        else:
            self.delete(path)  # A socket means nothing without its process.

    def copy_later(self, path: str, folder: str, mode: int, size: int, *, ignored: bool) -> None:
        """Copy a regular file of `folder`, always the same one, by the time of `seal`."""
        self._place(path)
        self._copiers = self._copiers or Copiers(folder, self._root)
        self._copiers.add(path, mode, size)
        self._entries[path] = Entry("", path, "file", mode & 0o777, size, ignored)

    def delete(self, path: str) -> None:
        above = (self._entries.get(folder) for folder in parents(path))
        # overlayfs lists a whiteout like a file if its folder merges with no lower one.
        if any(entry and entry.kind != "folder" for entry in above):
            if path in self._entries:
                self._place(path)
        else:
            disk.whiteout(self._place(path))
            self._entries[path] = Entry("", path, "deleted")

    def share(self, entry: Entry) -> None:
        """Take an entry of a sealed layer without copying its bytes."""
        if entry.is_folder:
            self.folder(entry.path, entry.mode, opaque=entry.kind == "opaque")
        elif entry.kind == "deleted":
            self.delete(entry.path)
        else:
            with disk.reachable(self._layer_store.folder(entry.layer), entry.path) as source:
                os.link(source, self._place(entry.path), follow_symlinks=False)
            self._entries[entry.path] = entry

    def redate(self, entry: Entry, modified: int) -> None:
        """Take a file of a sealed layer with another mtime. A hard link would share the old one."""
        with disk.reachable(self._layer_store.folder(entry.layer), entry.path) as source:
            self.copy(entry.path, source, stat.S_IFREG | entry.mode, ignored=entry.ignored)
        os.utime(f"{self._root}/{entry.path}", ns=(modified, modified))

    def seal(self) -> str | None:
        """The new layer's id, or None if it would be empty."""
        if not self._entries:
            return None
        for path, size in (self._copiers.finish() if self._copiers else {}).items():
            self._entries[path] = self._entries[path]._replace(size=size)
        entries = sorted(self._entries.values(), key=lambda entry: entry.path)
        for entry in reversed(entries):  # Modes come last: a read-only folder takes no children.
            if entry.is_folder:
                os.chmod(f"{self._root}/{entry.path}", entry.mode)
        layer = self._layer_store.seal(self._root, entries)
        self._root = ""
        return layer

    def _has_folder(self, path: str) -> bool:
        return path in self._entries and self._entries[path].is_folder

    def _place(self, path: str) -> str:
        """Where a path goes, with real folders above it and nothing in its way."""
        self._root = self._root or str(self._layer_store.store.scratch())
        if (parent := path.rpartition("/")[0]) and not self._has_folder(parent):
            for way in parents(path):  # From the top, since recursion would not last.
                if not self._has_folder(way):
                    lower = self._below and self._layer_store.entry(self._below, way)
                    self.folder(way, lower.mode if lower and lower.is_folder else 0o755)
        full = f"{self._root}/{path}"
        if old := self._entries.pop(path, None):
            if old.is_folder:
                remove_tree(full)
                self._entries = {
                    p: e for p, e in self._entries.items() if not p.startswith(path + "/")
                }
            elif os.path.lexists(full):
                os.unlink(full)
        return full


def merge(
    layer_store: LayerStore,
    layers: Sequence[str],
    keep: Callable[[Entry], bool] = lambda _: True,
    below: Tree | None = None,
) -> str | None:
    """One layer with the effect of several, made of hard links."""
    merged = layer_store.flatten(layers)
    with Draft(layer_store, below) as draft:
        for path in sorted(merged):
            entry = merged[path]
            moot = entry.kind == "deleted" and below and not _holds(layer_store, below, path)
            if not moot and keep(entry):
                draft.share(entry)
        return draft.seal()


def _holds(layer_store: LayerStore, tree: Tree, path: str) -> bool:
    live = ("home",) if tree.area == PRIVATE else tree.live  # The user's toolchains show in it.
    shows_through = not {*parents(path), path}.isdisjoint(live)
    return shows_through or layer_store.entry(tree, path) is not None


def squash(layer_store: LayerStore, tree: Tree, floor: int) -> Tree:
    """Keep the stack shallow without touching its lowest `floor` layers."""
    if len(tree.layers) - floor <= DEPTH:
        return tree
    sizes = layer_store.sizes(tree.layers[floor:])
    # Stop above a layer that outweighs the rest, so a big install is not linked again and again.
    cut = len(tree.layers) - DEPTH // 2
    weight = sum(sizes[layer][0] for layer in tree.layers[cut:])
    while cut > floor and sizes[tree.layers[cut - 1]][0] <= 2 * weight:
        cut -= 1
        weight += sizes[tree.layers[cut]][0]
    below = replace(tree, layers=tree.layers[:cut])
    return below.plus(merge(layer_store, tree.layers[cut:], below=below))
