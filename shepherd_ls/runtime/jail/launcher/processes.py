"""The processes that commands have left behind in a cell."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import darwin, wire
from shepherd_ls.runtime.jail.launcher.kernel import linux

_WAYS_TO_SURVIVE = (b"Blk", b"Ign", b"Cgt")


def _status(folder: str) -> tuple[str, int]:
    """A process's or thread's state letter and parent."""
    try:
        with open(f"{folder}/stat", "rb") as file:
            state, parent = file.read().rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return "X", 0
    return state.decode(), int(parent)


def parent(pid: int) -> int:
    return _status(f"/proc/{pid}")[1]


def dies_of(pid: int, number: int) -> bool:
    """Whether that signal, which ends a process by default, would end this one at once."""
    if number == signal.SIGKILL:
        return True
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        facts = dict(line.partition(b":")[::2] for line in file)
        spared = any(int(facts[b"Sig" + how], 16) >> number - 1 & 1 for how in _WAYS_TO_SURVIVE)
        return not spared and facts[b"State"].split()[0] not in (b"T", b"t")
    return False


def descendants() -> dict[int, int]:
    """Each process below this one, with its parent."""
    if sys.platform == "darwin":
        return darwin.members()
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit():
            children.setdefault(_status(f"/proc/{name}")[1], []).append(int(name))
    found: dict[int, int] = {}
    pending = [os.getpid()]
    for pid in pending:
        found.update(dict.fromkeys(children.get(pid, ()), pid))
        pending += children.get(pid, ())
    return found


def more_than(limit: int) -> bool:
    """Whether this process has that many descendants."""
    if sys.platform == "linux" and len(os.listdir("/proc")) <= limit:
        return False
    return len(descendants()) > limit


def describe(pid: int) -> wire.Message:
    if sys.platform == "darwin":
        return {"pid": pid, "argv": darwin.arguments(pid), "cwd": darwin.working_folder(pid)}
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


def end_all() -> None:
    """Kill every descendant, also those forked meanwhile, and wait until they are gone."""
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            if sys.platform == "linux" or not descendants():  # On Linux we adopt the orphans.
                return
        for pid in descendants():
            with suppress(OSError):
                # A group dies at once, so it cannot fork its way ahead of us.
                if (group := os.getpgid(pid)) != os.getpgrp():
                    os.killpg(group, signal.SIGKILL)
            send([pid], signal.SIGKILL)
        time.sleep(0.0005)


def wait(pid: int, patience: float) -> int:
    """A child's exit status. It is killed if it takes longer."""
    handle = linux.pidfd_open(pid)
    if not select.select([handle], [], [], patience)[0]:
        os.kill(pid, signal.SIGKILL)
    os.close(handle)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def occupy(path: str) -> None:
    """Hold a lock for as long as this process lives."""
    fcntl.flock(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), fcntl.LOCK_SH)


def _at_rest(pid: int) -> bool:
    if sys.platform == "darwin":
        return darwin.status(pid)[0] in "TZX"
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return True
    return all(_is_stopped(f"/proc/{pid}/task/{thread}") for thread in threads)


def _is_stopped(thread: str) -> bool:
    """One that a debugger holds is. One whose call the broker redirects will go on."""
    if (state := _status(thread)[0]) != "t":
        return state in "TZX"
    with suppress(OSError), open(f"{thread}/status", "rb") as file:
        tracer = int(file.read().partition(b"\nTracerPid:")[2].split()[0])
        return _is_below(tracer)  # The broker's thread is not, and may have ended by now.
    return True


def _is_below(pid: int) -> bool:
    while pid := parent(pid):
        if pid == os.getpid():
            return True
    return False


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
