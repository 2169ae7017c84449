"""Room on the store's disk that is set aside, so that a full disk does not block its own cure.

Even opening the database and deleting rows take room. The reserve is a file of zeros, which is
emptied for such work and filled again afterwards. Nothing else gets to use it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SIZE = 512 << 10
_LEAST_BYTES = 256 << 10
_LEAST_FILES = 16


def is_full(folder: str | Path) -> bool:
    """Whether its disk has too little left for a step."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    blocks = disk.f_bavail if os.geteuid() else disk.f_bfree
    # A file system that counts no blocks or no files gives a total of 0.
    few_bytes = disk.f_blocks > 0 and blocks * disk.f_frsize < _LEAST_BYTES
    return few_bytes or (disk.f_files > 0 and disk.f_ffree < _LEAST_FILES)


class Reserve:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "reserve"

    @property
    def renewed(self) -> float:
        try:
            return os.path.getmtime(self._path)
        except OSError:
            return 0

    def renew(self) -> None:
        with suppress(OSError):
            self._path.write_bytes(bytes(SIZE))

    def free(self) -> int:
        """Until it is renewed. Returns how many bytes it held."""
        with suppress(OSError):
            size = os.path.getsize(self._path)
            self._path.unlink()
            return size
        return 0

    @contextmanager
    def lent(self) -> Iterator[bool]:
        """Empty it for the while if the disk is full, and say whether it is."""
        if not is_full(self._path.parent):
            yield False
            return
        self._resize(0)
        try:
            yield True
        finally:
            self.refill()

    def refill(self) -> None:
        """As far as there is room."""
        self._resize(SIZE)

    def _resize(self, size: int) -> None:
        """Its date stays, since that tells when it was last renewed."""
        with suppress(OSError), open(self._path, "r+b", 0) as file:
            if (before := os.fstat(file.fileno())).st_size != size:
                file.truncate(min(size, before.st_size))
                with suppress(OSError):
                    os.pwrite(file.fileno(), bytes(max(0, size - before.st_size)), before.st_size)
                os.utime(file.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))
