"""A cell's first process: it starts commands for the host and reaps what they leave."""

from __future__ import annotations

import errno
import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import processes, wire
from shepherd_ls.runtime.jail.launcher.criu.images import Unfit
from shepherd_ls.runtime.jail.launcher.facilities import Facilities
from shepherd_ls.runtime.jail.launcher.memory_guard import MemoryGuard
from shepherd_ls.runtime.jail.launcher.spawning import spawn, spawn_on_terminal

_ORPHANS_LEAVE = sys.platform == "darwin"
_COUNT_EVERY = 0.1


class _NotStarted(Exception):
    """The command's standard error has been told why."""

    def __init__(self, status: int) -> None:
        self.status = status


class CellInit:
    def __init__(self, host: socket.socket, facilities: Facilities) -> None:
        self._host = host
        self._imager, self._renames = facilities.imager, facilities.renames
        self._redirected = facilities.redirected
        self._command: int | None = None
        self._paused: set[int] = set()
        self._limits: dict[str, int] = {}
        self._crowded = False
        self._next_count = 0.0
        self._memory: MemoryGuard | None = None
        self._oversized = 0

    def serve(self) -> None:
        """Answer the host until it hangs up, which raises EOFError."""
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)
        wire.send(self._host, {"ready": True})
        watched = [self._host.fileno(), woken, *([self._renames.listener] if self._renames else [])]
        while True:
            ready = select.select(watched, [], [], _COUNT_EVERY)[0]
            if woken in ready:
                os.read(woken, 4096)
                self._reap()
            elif self._host.fileno() in ready:
                self._answer(*wire.receive(self._host))
            elif ready and self._renames:
                self._renames.answer()
            if self._limits and time.monotonic() > self._next_count:
                self._count()
            if self._memory:
                self._oversized += self._memory.enforce()

    def _answer(self, request: wire.Message, fds: list[int]) -> None:
        match request["do"]:
            case "run" | "start":
                self._start(request, fds)
            case "pty":
                ends = os.openpty()
                wire.send(self._host, {}, ends)
                for fd in ends:
                    os.close(fd)
            case "socket":  # It has a line of its own for the answer, since a command may run.
                with socket.socket(fileno=fds[0]) as line, suppress(OSError):
                    made = socket.socket(request["family"])
                    with made:
                        wire.send(line, {}, [made.fileno()])
            case "kill" if self._command:
                # On macOS, a group that holds only zombies answers EPERM.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._command, signal.SIGKILL)
            case "list":
                found = processes.descendants() if self._reap() or _ORPHANS_LEAVE else {}
                tops = [pid for pid, parent in found.items() if parent == os.getpid()]
                tops = [pid for pid in tops if pid != self._command]
                wire.send(self._host, {"processes": [processes.describe(pid) for pid in tops]})
            case "pause":
                self._paused = processes.pause()
                wire.send(self._host, {})
            case "dump" | "restore":
                wire.send(self._host, self._image(request, fds))
            case "continue":
                if self._imager:
                    self._imager.clear()
                processes.send(self._paused, signal.SIGCONT)
                wire.send(self._host, {})

    def _image(self, request: wire.Message, fds: list[int]) -> wire.Message:
        if self._imager is None:
            return {"unfit": "The kernel does not let this jail choose process ids"}
        try:
            if request["do"] == "dump":
                return {"image": self._imager.dump(self._paused, request["room"])}
            self._limit(request["limits"])
            self._imager.restore(request["image"], fds[0])
            return {}
        except (Unfit, OSError) as error:
            self._imager.clear()
            return {"unfit": str(error)}
        finally:
            for fd in fds:
                os.close(fd)

    def _start(self, request: wire.Message, fds: list[int]) -> None:
        """`fds` become the command's descriptors, from 0 up. `start` does not await its end."""
        if self._imager:
            for fd in fds[1:]:
                self._imager.note_stream(fd)
        self._limit(request.get("limits", {}))
        try:
            if request.get("redirected"):
                pid = self._redirected(lambda: _launch(request, fds))
            else:
                pid = _launch(request, fds)
        except _NotStarted as failure:
            wire.send(self._host, {"exit": failure.status})
            return
        if request["do"] == "run":
            self._command = pid
        else:
            wire.send(self._host, {"pid": pid})

    def _limit(self, limits: dict[str, int]) -> None:
        if limits and not self._limits:
            self._limits, self._next_count = limits, time.monotonic() + _COUNT_EVERY
            self._memory = MemoryGuard(limits["memory"])
            _lower(resource.RLIMIT_FSIZE, limits["file"])
            if os.getpid() == 1:  # Only a namespace has a count of its own. It includes threads.
                _lower(resource.RLIMIT_NPROC, 16 * limits["processes"])

    def _count(self) -> None:
        """The kernel's own limit spares user 0, and outside a namespace counts the user's all."""
        if processes.more_than(self._limits["processes"]):
            processes.end_all()
            self._crowded = True
            if self._command:
                self._report(128 + signal.SIGKILL)
        self._next_count = time.monotonic() + _COUNT_EVERY

    def _report(self, code: int, *, alone: bool = False) -> None:
        """`alone`: the kernel says that no process is left but this one."""
        limits = {"crowded": self._crowded, "oversized": self._oversized}
        wire.send(self._host, {"exit": code, "alone": alone, **limits})
        self._command, self._crowded, self._oversized = None, False, 0

    def _reap(self) -> bool:
        """Collect the dead. Returns whether any child is left."""
        code, is_any_left = None, True
        try:
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                if dead[0] == self._command:
                    code = os.waitstatus_to_exitcode(dead[1])
        except ChildProcessError:
            is_any_left = False
        if code is not None:
            alone = not (is_any_left or _ORPHANS_LEAVE)
            self._report(code if code >= 0 else 128 - code, alone=alone)
        return is_any_left


def _launch(request: wire.Message, fds: list[int]) -> int:
    argv, start = request["argv"], spawn_on_terminal if os.isatty(fds[0]) else spawn
    try:
        try:
            os.chdir(request["cwd"])
        except OSError as error:
            os.write(fds[2], os.fsencode(f"Cannot start in {request['cwd']}: {error.strerror}\n"))
            raise _NotStarted(125) from error
        return start(argv, request["env"], [(fd, place) for place, fd in enumerate(fds)])
    except (OSError, ValueError) as error:
        missing = getattr(error, "errno", None) == errno.ENOENT
        cause = "command not found" if missing else getattr(error, "strerror", error)
        os.write(fds[2], os.fsencode(f"{argv[0]}: {cause}\n"))
        raise _NotStarted(127 if missing else 126) from error
    finally:
        for fd in fds:
            os.close(fd)


def _lower(kind: int, value: int) -> None:
    """For good, and for all that we start. A limit that is lower already stays."""
    value = min(value, sys.maxsize)
    soft, hard = (min(each, value) if each >= 0 else value for each in resource.getrlimit(kind))
    resource.setrlimit(kind, (soft, hard))
