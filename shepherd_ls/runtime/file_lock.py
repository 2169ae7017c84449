"""Locks on files."""

from __future__ import annotations

import fcntl
import os


class Lock:
    """A held file lock. The kernel drops it when its process dies, so none goes stale."""

    def __init__(self, fd: int) -> None:
        self._fd: int | None = fd

    def release(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            # A child between fork and exec shares the descriptor, so closing is not enough.
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.close(fd)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def try_flock(fd: int, kind: int) -> Lock | None:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    return Lock(fd)
