"""Linux's inotify, as far as it can vouch that a folder is as it was.

An event is queued before the call that caused it returns, so reading the queue needs no thread and
no wait. That is why this is not `watchfiles`, which reports from a thread, some time later.
"""

from __future__ import annotations

import os
import struct
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

MOVED_FROM, MOVED_TO, CREATE, DELETE, IS_FOLDER = 0x40, 0x80, 0x100, 0x200, 0x40000000
_MODIFY, _ATTRIB, _CLOSE_WRITE = 0x2, 0x4, 0x8
_MOVE_SELF, _UNMOUNT, _OVERFLOW = 0x800, 0x2000, 0x4000
_IGNORED, _ONLYDIR, _DONT_FOLLOW = 0x8000, 0x1000000, 0x2000000
LOST = _MOVE_SELF | _UNMOUNT | _OVERFLOW
"""After any of these, no earlier `add` holds."""
# A write through a mapping, as a linker's, shows only as the closing of its file.
_WRITES = _MODIFY | _ATTRIB | _CLOSE_WRITE | MOVED_FROM | MOVED_TO | CREATE | DELETE
_EVENT = struct.Struct("iIII")
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0xF2F52010, 0x2FC12FC1, 0x01021994, 0x794C7630}
"""ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs. Another machine's writes raise no event."""
_SHARE = 8
"""The user's editors draw on the same allowance of watches, so we take one part in so many."""


class Event(NamedTuple):
    folder: str
    name: str
    mask: int
    cookie: int
    """The same for the two halves of a rename."""


class FolderWatch:
    def __init__(self) -> None:
        import ctypes  # Every command loads this module, and few watch anything.

        self._libc = ctypes.CDLL(None)
        self._status = (ctypes.c_ulong * 32)()  # A `struct statfs`, which begins with the type.
        self._folders: dict[int, str] = {}
        self._paths: set[str] = set()
        self._room = 0
        self._fd: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._fd >= 0:
            weakref.finalize(self, os.close, self._fd)
            with suppress(OSError):
                self._room = (
                    int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // _SHARE
                )

    def add(self, folder: str) -> bool:
        """Whether `changed` will name this folder after any later write directly in it."""
        path = os.fsencode(folder)
        if len(self._folders) >= self._room or not self._is_local(path):
            return False
        mask = _WRITES | _MOVE_SELF | _ONLYDIR | _DONT_FOLLOW
        number = self._libc.inotify_add_watch(self._fd, path, mask)
        # A folder with two paths has one watch, which speaks for the first.
        if is_added := number >= 0 and self._folders.setdefault(number, folder) == folder:
            self._paths.add(folder)
        return is_added

    def covers(self, folder: str) -> bool:
        return folder in self._paths

    def changed(self) -> set[str] | None:
        """The folders written in since the last call, or None if no earlier `add` holds."""
        events = list(self.events())
        return None if any(each.mask & LOST for each in events) else {e.folder for e in events}

    def events(self) -> Iterator[Event]:
        with suppress(BlockingIOError):
            while self._folders:
                data, at = os.read(self._fd, 1 << 16), 0
                while at < len(data):
                    number, mask, cookie, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                    yield Event(self._folders.get(number, ""), name, mask, cookie)
                    if mask & _IGNORED:
                        self._paths.discard(self._folders.pop(number, ""))

    def _is_local(self, path: bytes) -> bool:
        return self._libc.statfs(path, self._status) == 0 and self._status[0] & 0xFFFFFFFF in _LOCAL
