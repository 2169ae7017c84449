"""Finding the process that owns a run, in order to signal it.

A stored process id may outlive its process, or come from another PID namespace. So the owner holds
a POSIX lock instead, and the kernel says who holds it, by the id that the asker knows it by.
"""

from __future__ import annotations

import fcntl
import os
import signal
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shepherd_ls.runtime.lock_wait import holders
from shepherd_ls.runtime.store import Store


def _path(store: Store, run: str) -> Path:
    return store.path / "locks" / f"owner-{run}"


@contextmanager
def killable(store: Store, run: str) -> Iterator[None]:
    """Declare that this process does nothing but drive the run."""
    with open(_path(store, run), "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        yield


def continue_owner(store: Store, run: str) -> None:
    """Whatever program it is, since a stop needs it awake."""
    if not signal_owner(store, run, signal.SIGCONT):
        for pid in holders([f"{store.path}/locks/run-{run}"]):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def signal_owner(store: Store, run: str, number: int) -> bool:
    """Says whether the owner was `killable`. An editor or a user's program never is."""
    with suppress(FileNotFoundError, ProcessLookupError), open(_path(store, run)) as file:
        if sys.platform == "darwin":
            asked = struct.pack("qqihh", 0, 0, 0, fcntl.F_WRLCK, os.SEEK_SET)
            *_, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(file, fcntl.F_GETLK, asked))
        else:
            asked = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            kind, *_, pid = struct.unpack("hhqqi4x", fcntl.fcntl(file, fcntl.F_GETLK, asked))
        if kind != fcntl.F_UNLCK and pid > 0:
            os.kill(pid, number)
            return True
    return False
