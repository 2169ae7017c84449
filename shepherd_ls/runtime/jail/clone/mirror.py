"""One area of a work folder: moving it to a tree, and turning its changes into a layer.

The index says which paths are real folders, and no process runs meanwhile, so no link is followed.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile

from shepherd_ls.runtime.jail.clone.capture import Capture
from shepherd_ls.runtime.jail.clone.contents import Contents
from shepherd_ls.runtime.jail.clone.file_index import FileIndex
from shepherd_ls.runtime.jail.clone.home import Originals
from shepherd_ls.runtime.jail.clone.paths import Spelling
from shepherd_ls.runtime.jail.clone.sources import Origin, Source, Sources
from shepherd_ls.runtime.jail.launcher.rights import Rights, holds
from shepherd_ls.runtime.jail.toolchains.git import is_users_pack
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.change_feed import ChangeFeed
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Tree, parents
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import remove_tree

_FEW = 400
"""Beyond so many paths, one look at the whole tree is quicker than a look at each."""


class Mirror:
    def __init__(
        self,
        layer_store: LayerStore,
        root: str,
        index: FileIndex,
        spelling: Spelling,
        rights: Rights,
        skip: Collection[str],
    ) -> None:
        self._layer_store = layer_store
        self._root = root
        self._index = index
        self._spelling = spelling
        self._contents = Contents(index, spelling)
        self._rights = rights
        self._skip = skip
        """The paths at which other areas lie inside this one."""
        self._feed = ChangeFeed()
        self._only: Collection[str] | None = None

    def follow(self, feed: ChangeFeed, only: Collection[str] | None) -> None:
        """From now on, look for changes in the folders that the feed has named; or in all."""
        self._feed, self._only = feed, only

    @property
    def names_paths(self) -> bool:
        """Whether a file here holds a path of the user's, for a program to open."""
        return bool(self._index.naming)

    def review(self) -> None:
        """Find what a cell changed that was never captured."""
        for _ in self._changes():
            pass

    def move(
        self, tree: Tree, links: Mapping[str, str], originals: Originals, *, refresh: bool
    ) -> None:
        """Copy what differs. With `refresh`, look at the user's live folders too."""
        index, sources = self._index, Sources(self._layer_store, tree, links, originals)
        self._adopt_terms(tree)
        if refresh or tree.live != index.live:
            index.strays.update(index.live, tree.live)
        index.strays.update(path for path, _ in links.items() ^ index.links.items())
        folders = self._compare(tree)
        self._check_root()
        os.makedirs(self._root, exist_ok=True)
        self._set_root(0o755)
        if len(index.strays) + len(folders) > _FEW:
            index.strays, folders = {""}, set()
        done: set[str] = set()
        for path in sorted(index.strays | folders):
            top = next((way for way in parents(path) if way not in index.stamps), path)
            if not done.isdisjoint(("", *parents(top), top)):
                continue
            entry = None if path in index.strays else self._layer_store.entry(tree, path)
            if entry and entry.is_folder and path in index.stamps:
                self._settle({path: (stat.S_IFDIR | entry.mode, "")}, [], sources)
            else:
                done.add(top)
                self._settle(sources.under(top), index.under(top), sources)
        self._set_root(self._mode("", 0o755))
        index.layers, index.live, index.strays = tree.layers, tree.live, set()
        index.links = dict(links)

    def capture(self, below: Tree, state: Collection[str] = ()) -> str | None:
        index = self._index
        stored, capture = [], Capture(self._layer_store, below, self._root, self._spelling, state)
        with Draft(self._layer_store, below) as draft:
            for path, old, new in self._changes():
                if new is None:
                    draft.delete(path)
                elif stat.S_ISDIR(new[0]):
                    replaces = old is not None and not stat.S_ISDIR(old[0])
                    draft.folder(path, stat.S_IMODE(new[0]), opaque=replaces)
                elif stat.S_ISSOCK(new[0]):  # It stays a stray, and goes when its process has.
                    if old:
                        draft.delete(path)
                    continue
                elif old and is_users_pack(self._layer_store, below, path, new[1]):
                    continue
                else:
                    self._store(capture, draft, path, new)
                stored.append(path)
            layer = draft.seal()
        if layer:
            index.origins.update((path, layer) for path in stored if index.stamp(path))
        index.strays.difference_update(stored)
        tree = below.plus(layer)
        index.naming.update(capture.scripts(tree))
        for path in capture.outdated(tree):
            index.origins.pop(path, None)
            index.strays.add(path)
        index.layers = tree.layers
        return layer

    def _changes(self) -> Iterator[tuple[str, disk.Stamp | None, disk.Stamp | None]]:
        self._check_root()
        return self._index.changes(self._root, self._skip, self._feed, self._only)

    def _set_root(self, mode: int) -> None:
        if stat.S_IMODE(os.stat(self._root).st_mode) != mode:  # Else the feed would ask for a walk.
            os.chmod(self._root, mode)

    def _check_root(self) -> None:
        if os.path.realpath(self._root) != self._root:
            raise NotADirectoryError(f"{self._root} was replaced by a link")

    def _store(self, capture: Capture, draft: Draft, path: str, seen: disk.Stamp) -> None:
        full, mode = f"{self._root}/{path}", seen[0]
        folder, name = os.path.split(full)
        with disk.permitted(full, 0o400), disk.pinned(folder) as held:
            capture.copy(draft, path, f"{held}/{name}", seen)
        if not mode & 0o400:
            self._index.note(path, disk.stamp(os.lstat(full)))

    def _adopt_terms(self, tree: Tree) -> None:
        """Other grants than the last run's mean other write bits, and perhaps other paths."""
        index = self._index
        stale: set[str] = set()
        if index.spelling != self._spelling.key:
            stale |= {""} if tree.area == PRIVATE else index.spelled
        marks = self._rights.marks if self._rights.guarded else []
        if index.marks != marks:
            for path in (*Rights(index.marks).guarded, *self._rights.guarded):
                if holds(self._root, path):
                    stale.add(path[len(self._root) + 1 :])
        for top in stale:
            for path in index.under(top):
                index.origins.pop(path, None)
        index.strays |= stale
        index.spelling, index.marks = self._spelling.key, marks

    def _compare(self, tree: Tree) -> set[str]:
        """Note as strays the paths of the layers that differ. Returns their plain folders."""
        index = self._index
        shown = index.layers or ()
        pairs = zip(shown, tree.layers, strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        layers = [*shown[shared:], *tree.layers[shared:]]
        sizes = self._layer_store.sizes(layers) if layers else {}
        lost = index.layers is None or len(sizes) < len(set(layers))
        if lost or sum(count for count, _ in sizes.values()) > _FEW:
            index.strays.add("")
            return set()
        entries = [entry for layer in layers for entry in self._layer_store.manifest(layer)]
        index.strays.update(entry.path for entry in entries if entry.kind != "folder")
        return {entry.path for entry in entries if entry.kind == "folder"}

    def _settle(self, wanted: dict[str, Source], present: list[str], sources: Sources) -> None:
        """Make the present paths the wanted ones."""
        index = self._index
        with self._opened() as opened:
            for path in present:
                if (seen := index.stamp(path)) and not self._fits(path, seen, wanted.get(path)):
                    self._open(path, opened)
                    (remove_tree if disk.is_folder(seen) else os.unlink)(f"{self._root}/{path}")
                    index.forget(path)
            for path in sorted(wanted):
                mode, origin = wanted[path]
                seen = index.stamp(path)
                if stat.S_ISDIR(mode):
                    mode = self._mode(path, mode)
                    if seen != (mode,) and self._open(path, opened):
                        if not seen:
                            os.mkdir(f"{self._root}/{path}", 0o700)
                        index.note(path, (mode,))
                        os.chmod(f"{self._root}/{path}", 0o700)
                        opened.add(path)
                elif not seen and self._open(path, opened):
                    self._copy(path, mode, origin, sources)

    def _fits(self, path: str, seen: disk.Stamp, source: Source | None) -> bool:
        if source is None or stat.S_IFMT(seen[0] ^ source[0]):
            return False
        old, new = self._index.origins.get(path), source[1]
        if disk.is_folder(seen):
            return True
        if isinstance(old, str) and isinstance(new, str) and old != new:
            with suppress(OSError):  # A squashed layer holds the very same files.
                one, other = (
                    os.lstat(f"{self._layer_store.folder(each)}/{path}") for each in (old, new)
                )
                if os.path.samestat(one, other):
                    old = self._index.origins[path] = new
        return old == new and not (isinstance(new, tuple) and disk.is_spoiled(new))

    @contextmanager
    def _opened(self) -> Iterator[set[str]]:
        """The folders that we made writable. They get their modes at the end."""
        opened: set[str] = set()
        yield opened
        for path in sorted(opened, reverse=True):
            if (seen := self._index.stamp(path)) and disk.is_folder(seen):
                os.chmod(f"{self._root}/{path}", stat.S_IMODE(seen[0]))

    def _open(self, path: str, opened: set[str]) -> bool:
        """Make way to a path. Returns whether it has a place in this area."""
        folder = path.rpartition("/")[0]
        if folder not in self._index.stamps or path in self._skip:
            return False
        if folder not in opened:
            for way in parents(path):
                if way not in opened and (self._index.stamp(way) or (0,))[0] & 0o700 != 0o700:
                    os.chmod(f"{self._root}/{way}", 0o700)
                    opened.add(way)
        return True

    def _copy(self, path: str, mode: int, origin: Origin, sources: Sources) -> None:
        target = f"{self._root}/{path}"
        if isinstance(origin, bytes):
            os.symlink(origin, os.fsencode(target))
        elif stat.S_ISFIFO(mode):
            os.mkfifo(target, self._mode(path, mode) & 0o777)
        elif path.endswith(".pyc") and "editable_" in path:
            return  # It would pass for the compiled form of the relocated finder.
        elif isinstance(origin, str):
            with ExitStack() as stack:
                layer = self._layer_store.folder(origin)
                try:
                    source = stack.enter_context(disk.reachable(layer, path))
                except FileNotFoundError as error:
                    raise self._layer_store.store.damaged(
                        f"layer {origin} lacks {path!r}"
                    ) from error
                self._contents.copy_in(path, mode, source, target, sources)
                # The first layer holds the user's files, which are too many to read.
                if sources.tree.area == PRIVATE or origin != sources.tree.layers[0]:
                    self._contents.look_for_paths(path, mode, source, sources)
        else:
            try:
                self._contents.copy_in(path, mode, sources.original(path), target, sources)
            except (FileNotFoundError, PermissionError):
                return  # The user's file went away, or is not theirs to read.
        status = os.lstat(target)
        if stat.S_ISREG(mode) and (status.st_mode ^ self._mode(path, mode)) & 0o777:
            os.chmod(target, self._mode(path, mode) & 0o777)
            status = os.lstat(target)
        self._index.note(path, disk.stamp(status))
        self._index.origins[path] = origin

    def _mode(self, path: str, mode: int) -> int:
        guarded = self._rights.guarded and self._rights.guards(f"{self._root}/{path}")
        return mode & ~0o222 if guarded else mode
