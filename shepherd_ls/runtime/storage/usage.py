"""How much of the disk a store takes."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.storage.marks import Marks


@dataclass(frozen=True)
class Usage:
    """Bytes on disk. A file that several layers share counts once."""

    frozen: int = 0
    """The private copy of the workspace, which all runs share."""
    runs: int = 0
    """The other layers: what runs changed, and the user's files as older runs saw them."""
    work: int = 0
    """Work folders: those of live runs, and the `clone` backend's pool."""
    trace: int = 0
    """The database, and the store's small files."""

    @property
    def total(self) -> int:
        return self.frozen + self.runs + self.work + self.trace


def usage(layer_store: LayerStore) -> Usage:
    store, meter = layer_store.store, Meter()
    if not store.exists:
        return Usage()
    frozen = Marks(store).of_frozen()
    return Usage(
        sum(meter.add(layer_store.folder(name)) for name in frozen),
        meter.add(layer_store.path),
        meter.add(store.path / "work") + meter.add(store.path / "folders"),
        meter.add(store.path),
    )


class Meter:
    """Counts nothing twice, and follows no link."""

    def __init__(self) -> None:
        self._folders: set[str] = set()
        self._linked: set[int] = set()

    def add(self, top: str | Path) -> int:
        size, pending = 0, [os.fspath(top)]
        while pending:
            if (folder := pending.pop()) in self._folders:
                continue
            with suppress(OSError), os.scandir(folder) as entries:
                size += os.lstat(folder).st_blocks * 512
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    elif (status := entry.stat(follow_symlinks=False)).st_ino not in self._linked:
                        size += status.st_blocks * 512
                        if status.st_nlink > 1:
                            self._linked.add(status.st_ino)
        self._folders.add(os.fspath(top))
        return size
