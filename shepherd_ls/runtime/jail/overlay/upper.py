"""Turning an overlay's upper folder into a layer."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator, Mapping

from shepherd_ls.runtime.jail.toolchains.git import is_users_pack
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.snapshot import Entry, Kind, Tree, parents
from shepherd_ls.runtime.layers.store import LayerStore


class Upper:
    def __init__(self, layer_store: LayerStore, path: str, inner: Mapping[str, str]) -> None:
        """`inner` gives the upper folders of other mounts that count as paths of this one."""
        self._layer_store = layer_store
        self._path = path
        self._inner = inner
        self._copied: dict[str, disk.Stamp] | None = None

    def seal(self, below: Tree) -> str | None:
        """After the unmount: the folder itself becomes the layer, unless part is stored already."""
        if self._copied is not None or any(map(_is_used, self._inner.values())):
            return self.copy_changes(below)
        entries = []
        for entry, _ in self._entries():
            if self._is_only_touched(below, entry):
                copy = f"{self._path}/{entry.path}"
                with disk.permitted(os.path.dirname(copy), 0o700):
                    os.unlink(copy)
            else:
                entries.append(entry)
        return self._layer_store.seal(self._path, entries) if entries else None

    def copy_changes(self, below: Tree) -> str | None:
        """A mounted upper keeps changing, so copy out what changed since the last call."""
        started = time.time_ns()
        before = self._copied or {}
        now: dict[str, disk.Stamp] = {}
        replaced: set[str] = set()
        with Draft(self._layer_store, below) as draft:
            for entry, status in self._entries():
                path = entry.path
                old = before.get(path) if replaced.isdisjoint(parents(path)) else None
                if entry.is_folder:
                    now[path] = (status.st_mode, status.st_ino, entry.kind == "opaque")
                    same = old is not None and old[1:] == now[path][1:]
                    if entry.kind == "opaque" and not same:
                        replaced.add(path)
                    if old != now[path]:
                        draft.folder(path, entry.mode, opaque=path in replaced)
                    continue
                if self._is_only_touched(below, entry):
                    continue
                seen = disk.stamp(status)
                now[path] = disk.trusted(seen, started)
                if old == seen or (old == disk.spoiled(seen) and self._is_stored(below, entry)):
                    continue
                if entry.kind == "deleted":
                    draft.delete(path)
                else:
                    folder, name = os.path.split(full := "/".join(self._locate(path)))
                    with disk.permitted(full, 0o400), disk.pinned(folder) as held:
                        draft.copy(path, f"{held}/{name}", status.st_mode)
            # A path that leaves the upper with no whiteout was never in a lower layer.
            for path in sorted(before.keys() - now.keys()):
                draft.delete(path)
            layer = draft.seal()
        self._copied = now
        return layer

    def _is_only_touched(self, below: Tree, entry: Entry) -> bool:
        return entry.kind == "file" and is_users_pack(
            self._layer_store, below, entry.path, entry.size
        )

    def _is_stored(self, below: Tree, entry: Entry) -> bool:
        if entry.kind != "file":
            return True  # Only a file changes in place.
        stored = self._layer_store.entry(below, entry.path)
        if stored is None or stored.kind != "file":
            return False
        with (
            disk.reachable(self._layer_store.folder(stored.layer), stored.path) as copy,
            disk.reachable(*self._locate(entry.path)) as source,
        ):
            return disk.same_content(copy, source)

    def _entries(self) -> Iterator[tuple[Entry, os.stat_result]]:
        for path, status in self._walk():
            kind: Kind = disk.kind_of(status.st_mode)
            if stat.S_ISCHR(status.st_mode):
                kind = "deleted"
            elif kind == "folder" and self._is_opaque(path):
                kind = "opaque"
            size = status.st_size if kind in ("file", "link") else 0
            yield Entry("", path, kind, stat.S_IMODE(status.st_mode), size), status

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        yield from disk.walk(self._path)
        for top, folder in self._inner.items():
            yield from ((f"{top}/{path}", status) for path, status in disk.walk(folder))

    def _locate(self, path: str) -> tuple[str, str]:
        """The upper folder that holds a path, and the path inside it."""
        for top, folder in self._inner.items():
            if path.startswith(top + "/"):
                return folder, path[len(top) + 1 :]
        return self._path, path

    def _is_opaque(self, path: str) -> bool:
        full = "/".join(self._locate(path))
        return disk.is_opaque(full)


def _is_used(upper: str) -> bool:
    return next(disk.walk(upper), None) is not None
