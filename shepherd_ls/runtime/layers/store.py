"""The sealed layers of a store, and reading a tree through them.

Every lookup goes through manifests, never through the layers' folders, so no link that an agent
made is ever followed.
"""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, BinaryIO

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.change_feed import ChangeFeed
from shepherd_ls.runtime.layers.folder_dates import FolderDates
from shepherd_ls.runtime.layers.litter import Litter
from shepherd_ls.runtime.layers.mappings import Mappings
from shepherd_ls.runtime.layers.snapshot import Entry, Snapshot, Tree, parents
from shepherd_ls.runtime.store import Store, new_id, remove_tree

_REMEMBERED = 2048


class LayerStore:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.path = f"{store.path}/layers"
        self.last_frozen: dict[str, tuple[tuple[str, ...], float]] = {}
        """By area, the layers that this process last froze it to, and the monotonic time."""
        self.folder_dates = FolderDates()
        self.feeds: defaultdict[str, ChangeFeed] = defaultdict(ChangeFeed)
        """By area. They, and `mappings`, are used under the lock of a freeze."""
        self.mappings = Mappings()
        self._found: dict[tuple[tuple[str, ...], str, bool], Entry | None] = {}
        self.litter = Litter()

    def stop_watching(self) -> None:
        """A user may have only so many inotify instances, and their editors need some too."""
        self.folder_dates = FolderDates()
        self.feeds.clear()

    def seal(self, folder: str, entries: Sequence[Entry]) -> str:
        """Move a finished folder into the store. It is durable when its id is returned."""
        layer = new_id()
        target = f"{self.path}/{layer}"
        os.chmod(folder, 0o755)  # An agent may have locked it, and a move needs the write bit.
        os.rename(folder, target)
        stored = (f"{layer}/{e.path}" for e in entries if e.kind == "file" or e.is_folder)
        disk.make_durable(self.path, (layer, *stored))
        size = sum(entry.size for entry in entries)
        with self.store.transaction() as db:
            db.execute(
                "INSERT INTO layers VALUES (?, ?, ?, ?)", (layer, len(entries), size, time.time())
            )
            db.executemany(
                "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)",
                ((layer, os.fsencode(e.path), e.kind, e.mode, e.size, e.ignored) for e in entries),
            )
        return layer

    def remove(self, layers: Collection[str]) -> None:
        """Delete layers that nothing names. Folders go before manifests, which frees room first."""
        with self.store.transaction() as db:
            db.executemany("DELETE FROM layers WHERE id = ?", zip(layers))
        for layer in layers:
            remove_tree(self.folder(layer))
        self.drop_manifests(layers)

    def drop_manifests(self, layers: Collection[str]) -> None:
        self._found.clear()
        with self.store.transaction() as db:
            db.executemany("DELETE FROM entries WHERE layer = ?", zip(layers))

    def missing(self, tree: Tree) -> str | None:
        """A layer of the tree whose folder someone has deleted."""
        return next((each for each in tree.layers if not os.path.isdir(self.folder(each))), None)

    def require(self, snapshot: Snapshot) -> Snapshot:
        for tree in snapshot.trees:
            if layer := self.missing(tree):
                raise self.store.damaged(f"layer {layer} is missing")
        return snapshot

    def sizes(self, layers: Sequence[str]) -> dict[str, tuple[int, int]]:
        """Each layer's count of entries and of bytes."""
        rows = self.store.query(
            f"SELECT id, entries, bytes FROM layers WHERE id IN ({_marks(layers)})", layers
        )
        return {layer: (count, size) for layer, count, size in rows}

    def created(self, layers: Sequence[str]) -> int:
        """When the youngest of these layers was sealed, in nanoseconds; 0 if there is none."""
        sql = f"SELECT max(created) FROM layers WHERE id IN ({_marks(layers)})"
        return int((self.store.query(sql, layers)[0][0] or 0) * 1e9)

    def manifest(self, layer: str, under: str = "") -> list[Entry]:
        """A layer's entries below a folder, parents first."""
        if under:
            low = os.fsencode(under)
            sql, values = "AND path > ? AND path < ?", [low + b"/", low + b"0"]
        else:
            sql, values = "", []
        return _entries(
            self.store.query(
                f"SELECT * FROM entries WHERE layer = ? {sql} ORDER BY path", (layer, *values)
            )
        )

    def history(self, layers: Sequence[str], path: str) -> list[Entry]:
        """What these layers say of a path, and where they hide or replace a folder above it."""
        name = os.fsencode(path)
        paths = list(accumulate(name.split(b"/"), lambda above, part: above + b"/" + part))
        return _entries(
            self.store.query(
                f"SELECT * FROM entries WHERE layer IN ({_marks(layers)}) "
                f"AND path IN ({_marks(paths)}) AND (kind != 'folder' OR path = ?)",
                (*layers, *paths, name),
            )
        )

    def entry(self, tree: Tree, path: str, *, folders: bool = True) -> Entry | None:
        """What the tree's layers hold at a path. Paths that show through have no entry."""
        try:  # Layers never change, and each step asks for the same rules and guides again.
            return self._found[tree.layers, path, folders]
        except KeyError:
            if len(self._found) >= _REMEMBERED:
                self._found.clear()
            found = self._found[tree.layers, path, folders] = self._look_up(tree, path, folders)
            return found

    def _look_up(self, tree: Tree, path: str, folders: bool) -> Entry | None:
        # The path alone comes first, since asking for the folders above it costs by its depth.
        sql = f"SELECT * FROM entries WHERE layer IN ({_marks(tree.layers)}) AND path = ?"
        if not (said := self.store.query(sql, (*tree.layers, os.fsencode(path)))):
            return None
        (found,) = _entries([max(said, key=lambda row: tree.layers.index(row[0]))])
        if found.kind == "deleted" or (found.is_folder and not folders):
            return None
        above = tree.layers[tree.layers.index(found.layer) + 1 :]
        return None if above and "/" in path and self.history(above, path) else found

    def verdict(self, tree: Tree, path: str) -> Entry | None:
        """Like `entry`, but a `deleted` entry where a layer hides the path; None if none speaks."""
        said: dict[str, list[Entry]] = {}
        for entry in self.history(tree.layers, path):
            said.setdefault(entry.layer, []).append(entry)
        for layer in reversed(tree.layers):
            for entry in said.get(layer, ()):
                if entry.path == path:
                    return entry
            if any(entry.kind != "folder" for entry in said.get(layer, ())):
                return Entry(layer, path, "deleted")
        return None

    def flatten(self, layers: Iterable[str], under: str = "") -> dict[str, Entry]:
        """The one manifest that has the effect of these layers, below a folder."""
        merged: dict[str, Entry] = {}
        covered: set[str] = set()
        for layer in reversed(list(layers)):
            covers = []
            for entry in self.manifest(layer, under):
                if covered and not covered.isdisjoint((*parents(entry.path), entry.path)):
                    continue
                upper = merged.setdefault(entry.path, entry)
                if entry.kind != "folder":
                    covers.append(entry.path)
                    if upper.kind == "folder":
                        merged[entry.path] = upper._replace(kind="opaque")
            covered.update(covers)
            if under and any(entry.kind != "folder" for entry in self.history([layer], under)):
                break
        return merged

    def walk(self, tree: Tree, under: str = "") -> Iterator[Entry]:
        """Everything that the tree's layers hold below a folder, parents first."""
        merged = self.flatten(tree.layers, under)
        return (merged[path] for path in sorted(merged) if merged[path].kind != "deleted")

    def folder(self, layer: str) -> str:
        return f"{self.path}/{layer}"

    def open(self, entry: Entry) -> BinaryIO:
        try:
            with disk.reachable(self.folder(entry.layer), entry.path) as path:
                return open(os.open(path, disk.READ), "rb")
        except FileNotFoundError as error:
            raise self.store.damaged(f"layer {entry.layer} lacks {entry.path!r}") from error

    def read(self, entry: Entry) -> bytes:
        """A file's bytes or a link's target."""
        if entry.kind == "link":
            with disk.reachable(self.folder(entry.layer), entry.path) as path:
                return os.fsencode(os.readlink(path))
        with self.open(entry) as file:
            return file.read()

    def modified(self, entry: Entry) -> int:
        """An entry's mtime, in nanoseconds."""
        try:
            with disk.reachable(self.folder(entry.layer), entry.path) as path:
                return os.lstat(path).st_mtime_ns
        except FileNotFoundError as error:
            raise self.store.damaged(f"layer {entry.layer} lacks {entry.path!r}") from error

    def same_content(self, one: Entry, other: Entry) -> bool:
        if (one.kind, one.size) != (other.kind, other.size):
            return False
        if one.kind != "file":
            return one.kind != "link" or self.read(one) == self.read(other)
        with (
            disk.reachable(self.folder(one.layer), one.path) as a,
            disk.reachable(self.folder(other.layer), other.path) as b,
        ):
            return os.path.samefile(a, b) or disk.same_content(a, b)


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def _entries(rows: list[Any]) -> list[Entry]:
    return [
        Entry(layer, os.fsdecode(path), kind, mode, size, bool(ignored))
        for layer, path, kind, mode, size, ignored in rows
    ]
