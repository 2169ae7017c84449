"""What a work folder should hold for a tree: its layers, over the user's live folders."""

from __future__ import annotations

import os
import re
import stat
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from shepherd_ls.runtime.jail.clone.home import Originals
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Entry, Tree, parents
from shepherd_ls.runtime.layers.store import LayerStore

Origin = str | bytes | disk.Stamp
"""A layer, the target of a link of ours, or the stamp of a file of the user's."""
Source = tuple[int, Origin]
"""With the `st_mode` that it has there."""

_FOLDER: Source = (stat.S_IFDIR | 0o755, "")
_TYPES = {"file": stat.S_IFREG, "link": stat.S_IFLNK, "special": stat.S_IFIFO}
_LOCATORS = re.compile(
    r"pyvenv\.cfg|\.git|.*\.(pth|egg-link)|__editable__.*\.py|_editable_impl_.*\.py"
)
_GIT_LOCATORS = ("gitdir", "commondir", "alternates", "config", "config.worktree")


class Sources:
    def __init__(
        self, layer_store: LayerStore, tree: Tree, links: Mapping[str, str], originals: Originals
    ) -> None:
        self.tree = tree
        self.real = os.path.normpath(layer_store.store.root / tree.area)
        self._layer_store = layer_store
        self._links = links
        self._originals = originals
        self._live = set(tree.live)
        self._stores = str(layer_store.store.path.parent)
        self._started = time.time_ns()

    def under(self, top: str) -> dict[str, Source]:
        """A path and all below it; "" for the whole tree."""
        said = self._layer_store.flatten(self.tree.layers, top)
        if top and (entry := self._layer_store.verdict(self.tree, top)):
            said[top] = entry
        found: dict[str, Source] = {}
        if self._is_live(top):
            self._add_live(top, said, found)
        else:
            for path in self._live:
                if _within(top, path):
                    self._add_live(path, said, found)
        found.update((path, _source(e)) for path, e in said.items() if e.kind != "deleted")
        if self.tree.area == PRIVATE:
            self._add_skeleton(top, found)
        return found

    def is_locator(self, path: str) -> bool:
        """Whether tools find their way by the absolute paths in this file."""
        if self.tree.area == PRIVATE and not self._is_live(path):
            return not path.startswith("home/.")  # Caches check their files by hash.
        folder, _, name = path.rpartition("/")
        above, _, holder = folder.rpartition("/")
        if name in _GIT_LOCATORS:
            return self.tree.git or ".git" in folder.split("/")
        if holder in ("bin", ".bin"):  # But not the project's own scripts.
            config = f"{above}/pyvenv.cfg".lstrip("/")
            return self._is_live(path) or self._layer_store.entry(self.tree, config) is not None
        return _LOCATORS.fullmatch(name) is not None

    def original(self, path: str) -> str:
        """The user's file that shows through at a path."""
        return self._originals.real(path) if self.tree.area == PRIVATE else f"{self.real}/{path}"

    def _is_live(self, path: str) -> bool:
        return not self._live.isdisjoint((*parents(path), path))

    def _add_live(self, top: str, said: Mapping[str, Entry], found: dict[str, Source]) -> None:
        if any(
            entry.kind != "folder" for entry in self._layer_store.history(self.tree.layers, top)
        ):
            return
        if self.tree.area == PRIVATE:
            found.update(self._originals.under(top, said))
            return
        above = os.path.dirname(f"{self.real}/{top}")
        if os.path.realpath(above) != above:
            return
        pending = []
        with suppress(OSError):
            pending.append((top, os.lstat(f"{self.real}/{top}")))
        while pending:
            path, status = pending.pop()
            mode = status.st_mode
            if path in said and said[path].kind != "folder":
                continue
            if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                found[path] = (mode, disk.trusted(disk.stamp(status), self._started))
            elif stat.S_ISDIR(mode) and (full := f"{self.real}/{path}") != self._stores:
                found[path] = (mode, "")
                with suppress(OSError), os.scandir(full) as entries:
                    for each in entries:
                        try:
                            pending.append(
                                (f"{path}/{each.name}", each.stat(follow_symlinks=False))
                            )
                        except OSError:
                            continue

    def _add_skeleton(self, top: str, found: dict[str, Source]) -> None:
        """The private folders, with links to what lies in the user's and can be read."""
        for path in (
            "tmp",
            "home",
            *self._links,
            *(parent for parent, _ in map(os.path.split, self._live)),
        ):
            ways = [way for way in parents(path) if _within(top, way)]
            if _within(top, path) and all(stat.S_ISDIR(found.get(w, _FOLDER)[0]) for w in ways):
                for way in ways:
                    found.setdefault(way, _FOLDER)
                target = self._links.get(path)
                link = (stat.S_IFLNK | 0o777, os.fsencode(target or ""))
                found.setdefault(path, link if target else _FOLDER)


def _source(entry: Entry) -> Source:
    return _TYPES.get(entry.kind, stat.S_IFDIR) | entry.mode, sys.intern(entry.layer)


def _within(top: str, path: str) -> bool:
    return not top or path == top or path.startswith(top + "/")
