"""Work folders: real copies of snapshots, kept in the store so that the next run copies little."""

from __future__ import annotations

import fcntl
import marshal
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from shepherd_ls.runtime.jail.clone.file_index import FileIndex
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.change_feed import ChangeFeed
from shepherd_ls.runtime.store import Lock, Store, new_id, remove_tree

SIZE = 4
"""How many work folders a store keeps. Further runs get one that is deleted afterwards."""
_FORMAT = 2
_TRUST_SECONDS = 60
_LEAVING_SECONDS = 0.5
"""A cell takes a moment to follow its host out, and a new folder would cost a whole copy."""
_KEPT_BYTES = 8 << 20
"""Indexes that are larger on disk would take too much of an idle server's memory."""


@dataclass
class _Memory:
    """What this process keeps of a store's pool from one run to the next."""

    feeds: dict[Path, ChangeFeed] = field(default_factory=dict)
    """A feed also hears what another process's runs write in its folder."""
    last_saved: dict[disk.Stamp, _Saved] = field(default_factory=dict)
    """The indexes that were released last, by the stamp of their file."""


_Saved = tuple[str, dict[str, FileIndex]]
"""A folder's alias, and its indexes by area."""
_memories: WeakKeyDictionary[Store, _Memory] = WeakKeyDictionary()


class WorkFolder:
    """It holds `fs/`, with each area at its absolute path, and `own/`, the private area."""

    def __init__(self, path: Path, lock: Lock | None, memory: _Memory | None = None) -> None:
        self.path = str(path)
        self._memory = memory or _Memory()
        self.feed = self._memory.feeds.setdefault(path, ChangeFeed())
        self.feed.has_vouched = False
        self.indexes: dict[str, FileIndex] = {}
        self.alias = ""
        """A short way to the folder: a socket's path holds about 100 bytes, a shebang no space."""
        self._lock = lock
        path.mkdir(parents=True, exist_ok=True)
        self.reviewed = _is_fresh(path / "reviewed")
        """Whether the indexes know of every write."""
        (path / "reviewed").unlink(missing_ok=True)
        try:
            kept = self._memory.last_saved.pop(disk.stamp(os.lstat(path / "indexes")), None)
            self.alias, self.indexes = kept or _read(path / "indexes")
        except (OSError, EOFError, ValueError, TypeError):
            self.wipe()
        if not self._link_alias():  # Files hold the old alias, so they go with it.
            self.wipe()
            self.alias = f"/tmp/sp-{new_id(10)}"
            if not self._link_alias():
                self.alias = self.path

    @staticmethod
    def claim(store: Store, preferred: str = "") -> WorkFolder:
        """The first that is free; but before all, the one that holds the `preferred` path."""
        paths = {number: store.path / "folders" / str(number) for number in range(SIZE)}
        for number in sorted(paths, key=lambda n: not preferred.startswith(f"{paths[n]}/")):
            if lock := _try_claim(store, number):
                return WorkFolder(paths[number], lock, _memories.setdefault(store, _Memory()))
        return WorkFolder(store.scratch(), None)

    def wipe(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.path}/indexes")
        for name in ("fs", "own"):
            remove_tree(f"{self.path}/{name}")
        self.indexes, self.reviewed = {}, True

    def outwait(self) -> None:
        """Let the file system's clock tick, or the next write could repeat a stamp just taken."""
        os.utime(self.path)
        before = os.stat(self.path).st_ctime_ns
        while True:
            os.utime(self.path)
            if os.stat(self.path).st_ctime_ns != before:
                return
            time.sleep(0.001)

    def save(self) -> None:
        if self._lock:
            indexes = {area: vars(index) for area, index in self.indexes.items()}
            Path(self.path, "indexes.new").write_bytes(
                marshal.dumps((_FORMAT, self.alias, indexes))
            )
            os.replace(f"{self.path}/indexes.new", f"{self.path}/indexes")

    def release(self) -> None:
        if self.alias != self.path:
            with suppress(OSError):
                os.unlink(self.alias)
        if self._lock is None:
            remove_tree(self.path)
            return
        with self._lock, suppress(OSError):  # It is only a cache.
            self.save()
            if (status := os.lstat(f"{self.path}/indexes")).st_size <= _KEPT_BYTES:
                self._memory.last_saved = {disk.stamp(status): (self.alias, self.indexes)}
            if self.reviewed:
                Path(self.path, "reviewed").write_bytes(_boot())

    def _link_alias(self) -> bool:
        with suppress(OSError):
            os.symlink(self.path, self.alias)
        with suppress(OSError):
            ours = os.lstat(self.alias).st_uid == os.geteuid()
            return self.alias == self.path or (ours and os.readlink(self.alias) == self.path)
        return False


def drain(store: Store) -> None:
    """Delete the work folders that no run is using."""
    _memories.pop(store, None)
    for number in range(SIZE):
        if lock := _try_claim(store, number):
            with lock:
                folder = store.path / "folders" / str(number)
                (folder / "indexes").unlink(missing_ok=True)
                remove_tree(folder)


def _read(file: Path) -> _Saved:
    version, alias, indexes = marshal.loads(file.read_bytes())
    if version != _FORMAT:
        raise ValueError(version)
    return alias, {area: FileIndex(**values) for area, values in indexes.items()}


def _try_claim(store: Store, number: int) -> Lock | None:
    if not (lock := store.try_lock(f"folder-{number}")):
        return None
    patience = time.monotonic() + _LEAVING_SECONDS
    while _is_occupied(store.path / "folders" / str(number)):
        if time.monotonic() > patience:
            lock.release()
            return None
        time.sleep(0.002)
    return lock


def _is_occupied(folder: Path) -> bool:
    with suppress(FileNotFoundError), open(folder / "occupied") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
        except BlockingIOError:
            return True
    return False


def _is_fresh(mark: Path) -> bool:
    """Given time, a disk cleaner or the user's `find -delete` may have been in the folder."""
    same_boot = bool(_boot()) and disk.read_small(mark) == _boot()
    return same_boot and 0 <= time.time() - mark.stat().st_mtime < _TRUST_SECONDS


def _boot() -> bytes:
    """Nothing here is flushed to disk, so what was true before a crash has to be checked."""
    return disk.read_small("/proc/sys/kernel/random/boot_id") or b""
