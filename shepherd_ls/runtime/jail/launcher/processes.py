"""The processes that commands have left behind in a cell."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import wire


def _status(folder: str) -> tuple[str, int]:
    """A process's or thread's state letter and parent."""
    try:
        with open(f"{folder}/stat", "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return "X", 0
    return state.decode(), int(parent)


def descendants() -> dict[int, int]:
    """Each process below this one, with its parent."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit():
            children.setdefault(_status(f"/proc/{name}")[1], []).append(int(name))
    found: dict[int, int] = {}
    pending = [os.getpid()]
    for parent in pending:
        found.update(dict.fromkeys(children.get(parent, ()), parent))
        pending += children.get(parent, ())
    return found


def describe(pid: int) -> wire.Message:
    try:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            argv = [os.fsdecode(part) for part in file.read().split(b"\0")[:-1]]
        return {"pid": pid, "argv": argv, "cwd": os.readlink(f"/proc/{pid}/cwd")}
    except OSError:
        return {"pid": pid, "argv": [], "cwd": ""}


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _at_rest(pid: int) -> bool:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return True
    return all(_status(f"/proc/{pid}/task/{thread}")[0] in "TtZX" for thread in threads)


def pause() -> set[int]:
    """Stop every descendant, also those forked meanwhile. Returns the ones that were running."""
    paused: set[int] = set()
    # A parent inside vfork never shows as stopped, though it cannot run either.
    deadline = time.monotonic() + 1
    while time.monotonic() < deadline:
        before = descendants()
        awake = [pid for pid in before if not _at_rest(pid)]
        if not awake and descendants() == before:
            break
        send(awake, signal.SIGSTOP)
        paused.update(awake)
        time.sleep(0.0005)
    return paused
