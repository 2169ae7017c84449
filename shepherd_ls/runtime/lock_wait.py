"""Waiting for another process, which may never go on.

The kernel frees the locks of a dead process, but not of one that Ctrl-Z or a debugger has
suspended. So nothing blocks on a lock: it tries again, with a `Wait` between the tries. A wait that
lasts asks the kernel who holds the lock. If that process is suspended, a command gives up and names
it. A run has work to lose, so its thread is `attended`: it says the same and waits on, until it is
stopped or out of time.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from shepherd_ls.runtime.errors import Suspended

_LOOK_EVERY = 0.5
_SIGHTINGS = 3
"""How often in a row a process must be seen suspended. One that is traced only flickers."""
_SLOW_SECONDS = 10


class Attendant(NamedTuple):
    tell: Callable[[str | None], None]
    """Gets the reason for a wait, and None when that is over."""
    gives_up: Callable[[], bool]


_attendant: ContextVar[Attendant | None] = ContextVar("attendant", default=None)
_given_up_on: set[int] = set()


@contextmanager
def attended(attendant: Attendant) -> Iterator[None]:
    token = _attendant.set(attendant)
    try:
        yield
    finally:
        _attendant.reset(token)


class Wait:
    """For whoever holds a lock on one of `files`. `subject` is that lock in the user's words."""

    def __init__(self, subject: str, files: Sequence[str], limit: float | None = None) -> None:
        self._subject, self._files, self._limit = subject, files, limit
        self._began = time.monotonic()
        self._next_look = self._began + (0 if _given_up_on else _LOOK_EVERY)
        self._sightings = 0
        self._said = ""

    def __enter__(self) -> Wait:
        return self

    def __exit__(self, *_: object) -> None:
        if self._said and (attendant := _attendant.get()):
            attendant.tell(None)

    def pause(self) -> None:
        """Sleep a moment. Raises `Suspended` when waiting on makes no sense."""
        waited = time.monotonic() - self._began
        time.sleep(min(0.001 + waited / 10, 0.02))
        if time.monotonic() < self._next_look:
            return
        attendant = _attendant.get()
        if pid := self._suspended():
            words, hopeless = self._blame(pid), not attendant
        elif waited > _SLOW_SECONDS:
            words = f"Waiting for another process, which has held {self._subject} for long."
            hopeless = self._limit is not None and waited > self._limit
        else:
            return
        if hopeless or (attendant and attendant.gives_up()):
            if pid:
                _given_up_on.add(pid)
                raise Suspended(words)
            raise Suspended(
                f"Another process has held {self._subject} for {waited:.0f} seconds. "
                "If you have suspended a shepherd-ls, continue or end it."
            )
        if words != self._said and attendant:
            attendant.tell(words)
        self._say(words)

    def notice(self) -> None:
        """For one who is content to wait: only say so if the holder is suspended."""
        if time.monotonic() > self._next_look and (pid := self._suspended()):
            self._say(self._blame(pid))

    def _say(self, words: str) -> None:
        if words != self._said:
            self._said = words
            warn(words)

    def _suspended(self) -> int | None:
        pid = next(filter(_is_suspended, holders(self._files)), None)
        self._sightings = self._sightings + 1 if pid else 0
        self._next_look = time.monotonic() + _LOOK_EVERY
        return pid if self._sightings >= _SIGHTINGS or pid in _given_up_on else None

    def _blame(self, pid: int) -> str:
        return (
            f"Process {pid} is suspended, and holds {self._subject}. "
            f"Continue it with `fg` or `kill -CONT {pid}`, or end it with `kill -9 {pid}`."
        )


def warn(words: str) -> None:
    import logging

    logging.getLogger("shepherd_ls").warning("%s", words)


warn_once = lru_cache(16)(warn)


def holders(files: Sequence[str]) -> list[int]:
    """The processes whose locks on these files shut others out. Only Linux tells."""
    found = []
    with suppress(OSError):
        wanted = {each.st_ino: each for each in map(os.stat, filter(os.path.exists, files))}
        for line in Path("/proc/locks").read_text().splitlines():
            _, kind, _, access, pid, place, *_ = line.split()
            # Every connection to a database has a POSIX lock for reading.
            if kind == "FLOCK" or (kind, access) == ("POSIX", "WRITE"):
                file = wanted.get(int(place.rpartition(":")[2])) if ":" in place else None
                if file and _has_open(int(pid), file):
                    found.append(int(pid))
    return found


def _has_open(pid: int, file: os.stat_result) -> bool:
    """The device in /proc/locks is not the one that `stat` gives on every file system."""
    with suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.path.samestat(os.stat(f"/proc/{pid}/fd/{fd}"), file):
                    return True
    return False


def _is_suspended(pid: int) -> bool:
    with suppress(OSError):
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1]
        return state in (b"T", b"t")
    return False
