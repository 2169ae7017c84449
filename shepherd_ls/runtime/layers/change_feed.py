"""Which folders of a large tree have to be listed again, so that a walk can leave out the rest.

inotify names the folder of each write. It does not see everything, so the feed vouches for nothing,
and the caller walks the whole tree, whenever it may have missed something:

- A write is reported only for the link that it went through. So a folder that holds a file with
  several links is always listed, and a new name that may have been such a link means a walk.
- What happens in a new or moved folder is unseen until that is watched.
- The queue overflows, a file system is mounted, or not every folder can be watched.

A write through a mapping shows only when the file is closed, which the caller has to allow for.
Nor is there any event when a file gains a link outside the tree and is written through that. So
the feed also asks for a walk every few minutes. It has no thread, and costs nothing while idle.
"""

from __future__ import annotations

import os
import select
import sys
import time
import weakref
from collections.abc import Iterable
from contextlib import suppress

from shepherd_ls.runtime.layers import folder_watch as inotify
from shepherd_ls.runtime.layers.folder_watch import Event, FolderWatch

WORTHWHILE = 500
"""A tree with fewer entries is walked in less time than it takes to close a watch."""
_TRUST_SECONDS = 600


class ChangeFeed:
    """Call `begin`, then `listing` before each folder that is listed, and then `end`."""

    def __init__(self) -> None:
        self.has_vouched = False
        self._watch: FolderWatch | None = None
        self._mounts = select.poll()
        self._is_complete = self._is_walking = False
        self._watches_all = False
        self._entries = 0
        self._walked = 0.0
        self._roots: list[tuple[str, int, int]] = []
        self._linked: set[str] = set()
        self._again: set[str] = set()

    def begin(self, roots: Iterable[str], *, walk: bool = False) -> set[str] | None:
        """The folders to list, by their full paths. None means all. `walk` insists on that."""
        places = list(map(_identity, roots))
        is_trusted = self._is_complete and time.monotonic() < self._walked + _TRUST_SECONDS
        self._is_complete = False
        if self._watch:
            events = list(self._watch.events())
            is_moved = self._mounts.poll(0) or places != self._roots
            if is_moved or any(each.mask & inotify.LOST for each in events):
                self._watch = None
            elif is_trusted and not (walk or _may_hide_a_link(events)):
                folders, self._again = {each.folder for each in events} | self._again, set()
                self._is_walking, self.has_vouched = False, True
                return folders | self._linked
        # A process that asks once, as the command line does, should not pay for watching.
        if not self._watch and self._entries >= WORTHWHILE and sys.platform == "linux":
            self._start()
        self._is_walking, self._watches_all = True, self._watch is not None
        self._roots, self._walked, self._entries = places, time.monotonic(), 0
        self._linked, self._again = set(), set()
        return None

    def listing(self, folder: str) -> None:
        """Also where `begin` did not ask for it: other ignore rules may bring a folder in."""
        if self._watch and self._watches_all and (self._is_walking or not self.is_watched(folder)):
            self._watches_all = self._watch.add(folder)

    def listed(self, folder: str, entries: int, *, has_links: bool) -> None:
        """`has_links`: whether a file in it has more than one."""
        self._entries += entries * self._is_walking
        (self._linked.add if has_links else self._linked.discard)(folder)

    def is_watched(self, folder: str) -> bool:
        return self._watch is not None and self._watch.covers(folder)

    def list_again(self, folder: str) -> None:
        self._again.add(folder)

    def end(self) -> None:
        """All that was listed is noted. Without this call, the next `begin` means a walk."""
        self._is_complete = self._watches_all and self._watch is not None

    def _start(self) -> None:
        with suppress(OSError):
            mounts = os.open("/proc/self/mounts", os.O_RDONLY)
            self._watch, self._mounts = FolderWatch(), select.poll()
            weakref.finalize(self._watch, os.close, mounts)
            self._mounts.register(mounts, select.POLLPRI)


def _identity(folder: str) -> tuple[str, int, int]:
    try:
        status = os.stat(folder)
    except OSError:
        return folder, 0, 0
    return folder, status.st_dev, status.st_ino


def _may_hide_a_link(events: list[Event]) -> bool:
    """Follow each new name through its renames, to see whether it has a file to itself."""
    new: set[str] = set()
    moving: dict[int, bool] = {}
    for folder, name, mask, cookie in events:
        path = f"{folder}/{name}"
        if mask & inotify.IS_FOLDER:
            return True
        if mask & inotify.MOVED_FROM:
            moving[cookie] = path in new
            new.discard(path)
        elif mask & (inotify.CREATE | inotify.MOVED_TO | inotify.DELETE):
            # Git makes a lock with O_EXCL, and editors have it do so all day.
            if path in new and not (name.endswith(".lock") and "/.git/" in path):
                return True
            new.discard(path)
            if mask & inotify.CREATE or (mask & inotify.MOVED_TO and moving.pop(cookie, True)):
                new.add(path)
    try:
        return any(moving.values()) or any(os.lstat(path).st_nlink > 1 for path in new)
    except OSError:
        return True
