"""The launcher's loop: one fork for each cell that the host asks for on standard input.

A busy launcher keeps a spare: a process that has laid the groundwork of an `overlay` cell, and
sleeps until it is handed the plan. Its mount namespace is a copy of the host's, so it is dropped as
soon as the host mounts or unmounts anything. Else it would miss a disk, or keep one busy.
"""

from __future__ import annotations

import os
import select
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import clone_cell, darwin, overlay_cell, processes, wire
from shepherd_ls.runtime.jail.launcher.cell_init import CellInit
from shepherd_ls.runtime.jail.launcher.facilities import Facilities
from shepherd_ls.runtime.jail.launcher.memory_guard import yield_to_others

_CONFINE: dict[str, Callable[[socket.socket, wire.Message], Facilities | None]] = {
    "overlay": overlay_cell.confine,
    "clone": clone_cell.confine,
    "seatbelt": darwin.confine,
}
_HEAD_START = 0.012
"""Seconds for which a new cell has the processor and the kernel's mount lock to itself."""


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    # A namespace's first process is deaf to signals from inside only if it has no handler.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    yield_to_others()
    spare: _Spare | None = None
    overlays, last_frame = 0, None
    with suppress(EOFError):
        while True:
            if spare and select.select([control], [], [spare.mounts])[2]:
                spare.close()
                spare = None
            plan, (fd,) = wire.receive(control)
            wire.acknowledge(fd)
            is_overlay = plan["backend"] == "overlay"
            if not (is_overlay and spare and spare.take(plan, fd)) and _fork(control, spare):
                _run_cell(socket.socket(fileno=fd), plan, _CONFINE[plan["backend"]])
            os.close(fd)
            if is_overlay:
                if spare:
                    spare.close()
                spare, overlays, frame = None, overlays + 1, plan["frame"]
                # A probe and a single command would waste it.
                if overlays > 2 and not select.select([control], [], [], _HEAD_START)[0]:
                    spare = _Spare(control, frame if frame == last_frame else None)
                last_frame = frame


class _Spare:
    def __init__(self, control: socket.socket, frame: wire.Message | None) -> None:
        self.mounts = os.open("/proc/self/mounts", os.O_RDONLY)
        """The kernel flags this file when a mount comes or goes."""
        self._line, theirs = socket.socketpair()
        with theirs:
            if _fork(control, self):
                try:
                    groundwork = overlay_cell.Groundwork(theirs, frame)
                    wire.send(theirs, {})
                    plan, (fd,) = wire.receive(theirs)
                    theirs.close()
                    _run_cell(socket.socket(fileno=fd), plan, groundwork.confine)
                finally:
                    os._exit(0)

    def take(self, plan: wire.Message, fd: int) -> bool:
        """False if it failed or died. A new cell then reports whatever the cause was."""
        with suppress(EOFError, OSError):
            wire.receive(self._line)
            wire.send(self._line, plan, [fd])
            return True
        return False

    def close(self) -> None:
        self._line.close()
        os.close(self.mounts)


def _fork(*unwanted: socket.socket | _Spare | None) -> bool:
    """Whether this is the child."""
    if os.fork():
        return False
    for each in filter(None, unwanted):
        each.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return True


def _run_cell(
    host: socket.socket,
    plan: wire.Message,
    confine: Callable[[socket.socket, wire.Message], Facilities | None],
) -> None:
    try:
        if "occupied" in plan:
            processes.occupy(plan["occupied"])
        CellInit(host, confine(host, plan) or Facilities()).serve()
    except EOFError:
        pass
    except Exception as error:
        wire.send(host, {"error": getattr(error, "strerror", None) or repr(error)})
    finally:
        if sys.platform == "darwin":  # Elsewhere the namespace or the broker sees to that.
            processes.end_all()
        os._exit(0)
