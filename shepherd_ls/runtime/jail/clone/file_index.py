"""What is known of one area of a work folder, and finding what has changed in it since."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

from shepherd_ls.runtime.jail.clone.sources import Origin
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.change_feed import ChangeFeed
from shepherd_ls.runtime.layers.snapshot import child


@dataclass
class FileIndex:
    """An old index is never wrong, only incomplete: a later write changes the file's stamp."""

    layers: tuple[str, ...] | None = None
    live: tuple[str, ...] = ()
    links: dict[str, str] = field(default_factory=dict)
    """The links of our own making, with their targets."""
    stamps: dict[str, dict[str, disk.Stamp]] = field(default_factory=lambda: {"": {}})
    """By folder and name. A folder's own stamp is just its mode."""
    origins: dict[str, Origin] = field(default_factory=dict)
    """What each file is a copy of, as long as it has that stamp."""
    strays: set[str] = field(default_factory=set)
    """Paths that may differ from what the layers hold."""
    spelling: str = ""
    spelled: set[str] = field(default_factory=set)
    """Paths whose content depends on the spelling."""
    naming: set[str] = field(default_factory=set)
    """Files that hold a path of the user's, such as /tmp, for a program to open."""
    marks: list[tuple[str, bool]] = field(default_factory=list)
    """The rights by which write bits were taken away."""

    def stamp(self, path: str) -> disk.Stamp | None:
        folder, _, name = path.rpartition("/")
        return self.stamps[folder].get(name) if folder in self.stamps else None

    def note(self, path: str, seen: disk.Stamp) -> None:
        folder, _, name = path.rpartition("/")
        self.stamps[folder][name] = seen
        if disk.is_folder(seen):
            self.stamps.setdefault(path, {})

    def under(self, top: str) -> list[str]:
        """A path and all below it, parents first."""
        found = [top] if not top or self.stamp(top) else []
        for path in found:
            if path in self.stamps:
                found += (child(path, name) for name in self.stamps[path])
        return found if top else found[1:]

    def forget(self, top: str) -> None:
        for path in self.under(top):
            self.stamps.pop(path, None)
            self.origins.pop(path, None)
            self.spelled.discard(path)
            self.naming.discard(path)
        folder, _, name = top.rpartition("/")
        self.stamps[folder].pop(name, None)

    def changes(
        self, root: str, skip: Collection[str], feed: ChangeFeed, only: Collection[str] | None
    ) -> Iterator[tuple[str, disk.Stamp | None, disk.Stamp | None]]:
        """Walk the folder and note each difference: its path, its old and its new stamp.

        `only` is what the feed has named, by full path. No folder has come or gone then.
        """
        with ExitStack() as stack:
            stack.enter_context(disk.permitted(root, 0o500))
            folders = [""] if only is None else self._among(root, only)
            for folder in folders:
                now, inner = _list(f"{root}/{folder}".removesuffix("/"), feed)
                for name in inner:
                    if (path := child(folder, name)) in skip:
                        del now[name]
                        continue
                    if only is None or path not in self.stamps:
                        folders.append(path)
                    if now[name][0] & 0o500 != 0o500:
                        stack.enter_context(disk.permitted(f"{root}/{path}", 0o500))
                known = self.stamps[folder]
                if now == known:
                    continue
                for name in sorted(now.keys() | known.keys()):
                    old, new = known.get(name), now.get(name)
                    if old != new:
                        path = child(folder, name)
                        self.strays.add(path)
                        if old and not (new and disk.is_folder(old) and disk.is_folder(new)):
                            self.forget(path)
                        if new:
                            self.note(path, new)
                        yield path, old, new

    def _among(self, root: str, folders: Collection[str]) -> list[str]:
        inner = (each[len(root) + 1 :] for each in folders if holds(root, each))
        return sorted(each for each in inner if each in self.stamps)


def _list(folder: str, feed: ChangeFeed) -> tuple[dict[str, disk.Stamp], list[str]]:
    stamps: dict[str, disk.Stamp] = {}
    folders, has_links = [], False
    feed.listing(folder)
    with disk.pinned(folder) as held:
        fd = os.open(held, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in os.listdir(fd):
            s = os.lstat(name, dir_fd=fd)
            mode = s.st_mode
            if mode & 0o170000 == stat.S_IFDIR:
                stamps[name] = (mode,)
                folders.append(name)
            else:  # `disk.stamp`, inlined: this line runs for every file at every step.
                stamps[name] = (mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)
                has_links = has_links or s.st_nlink > 1
    finally:
        os.close(fd)
    feed.listed(folder, len(stamps), has_links=has_links)
    return stamps, folders
