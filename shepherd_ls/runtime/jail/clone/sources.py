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
from shepherd_ls.runtime.jail.toolchains.table import TABLE
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Entry, Tree, child, parents
from shepherd_ls.runtime.layers.store import LayerStore

Origin = str | bytes | disk.Stamp
"""A layer, the target of a link of ours, or the stamp of a file of the user's."""
Source = tuple[int, Origin]
"""With the `st_mode` that it has there."""

_FOLDER: Source = (stat.S_IFDIR | 0o755, "")
_TYPES = {"file": stat.S_IFREG, "link": stat.S_IFLNK, "special": stat.S_IFIFO}
_RECORDS = re.compile("|".join(each for row in TABLE for each in row.path_records), re.DOTALL)
_MARSHALLED = re.compile("|".join(filter(None, (row.marshalled_records for row in TABLE))))
_BESIDE = {name: other for row in TABLE for name, other in row.records_beside.items()}
_BAKED = re.compile("|".join(row.baked_paths for row in TABLE if row.baked_paths), re.DOTALL)
_GIT_LOCATORS = ("gitdir", "commondir", "alternates", "config", "config.worktree")
_PROSE = (".md", ".rst", ".log")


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
        """Whether this file is there to lead to another, by an absolute path."""
        if self._is_cached(path):
            return False
        folder, _, name = path.rpartition("/")
        above, _, holder = folder.rpartition("/")
        if name in _GIT_LOCATORS:
            return self.tree.git or ".git" in folder.split("/")
        if holder in ("bin", ".bin"):  # But not the project's own scripts.
            return self._is_live(path) or self._has(child(above, "pyvenv.cfg"))
        return name == ".git"

    def is_record(self, path: str) -> bool:
        """Whether a tool of the table wrote down here where the project lies."""
        folder, _, name = path.rpartition("/")
        if name in _BESIDE:
            return self._has(child(folder, _BESIDE[name]))
        return _RECORDS.fullmatch(path) is not None and not self._is_cached(path)

    def is_marshalled_record(self, path: str) -> bool:
        return _MARSHALLED.fullmatch(path) is not None

    def marks_baked_paths(self, path: str) -> bool:
        return _BAKED.fullmatch(path) is not None

    def may_be_script(self, path: str) -> bool:
        """A guess, which decides only whether a path in this file is worth redirecting."""
        is_hidden = "/." in f"/{path.rpartition('/')[0]}"
        return not (is_hidden or self.tree.git or path.endswith(_PROSE) or self._is_live(path))

    def original(self, path: str) -> str:
        """The user's file that shows through at a path."""
        return self._originals.real(path) if self.tree.area == PRIVATE else f"{self.real}/{path}"

    def _is_cached(self, path: str) -> bool:
        """Caches check their files by hash."""
        return self.tree.area == PRIVATE and path.startswith("home/.") and not self._is_live(path)

    def _has(self, path: str) -> bool:
        if self._layer_store.entry(self.tree, path):
            return True
        return self._is_live(path) and os.path.lexists(self.original(path))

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
