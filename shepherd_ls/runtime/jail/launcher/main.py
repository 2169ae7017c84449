"""The launcher's loop: one fork for each cell that the host asks for on standard input."""

from __future__ import annotations

import os
import signal
import socket
import sys
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import clone_cell, darwin, overlay_cell, processes, wire
from shepherd_ls.runtime.jail.launcher.cell_init import CellInit
from shepherd_ls.runtime.jail.launcher.facilities import Facilities
from shepherd_ls.runtime.jail.launcher.memory_guard import yield_to_others

_CONFINE = {
    "overlay": overlay_cell.confine,
    "clone": clone_cell.confine,
    "seatbelt": darwin.confine,
}


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    # A namespace's first process is deaf to signals from inside only if it has no handler.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    yield_to_others()
    spare: socket.socket | None = None
    overlays = 0
    with suppress(EOFError):
        while True:
            plan, (fd,) = wire.receive(control)
            is_overlay = plan["backend"] == "overlay"
            if not (is_overlay and spare and _hand_over(spare, plan, fd)) and _fork(control, spare):
                _run_cell(socket.socket(fileno=fd), plan)
            os.close(fd)
            overlays += is_overlay
            if is_overlay and overlays > 2:  # A probe and a single command would waste it.
                if spare:
                    spare.close()
                spare = _make_spare(control)


def _fork(*unwanted: socket.socket | None) -> bool:
    """Whether this is the child."""
    if os.fork():
        return False
    for each in filter(None, unwanted):
        each.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    return True


def _make_spare(control: socket.socket) -> socket.socket:
    """A process that gets its namespaces now, and then waits to become the next cell."""
    ours, theirs = socket.socketpair()
    with theirs:
        if _fork(control, ours):
            try:
                overlay_cell.isolate(theirs)
                wire.send(theirs, {})
                plan, (fd,) = wire.receive(theirs)
                theirs.close()
                _run_cell(socket.socket(fileno=fd), plan | {"isolated": True})
            finally:
                os._exit(0)
    return ours


def _hand_over(spare: socket.socket, plan: wire.Message, fd: int) -> bool:
    """False if the spare failed or died. A new cell then reports whatever the cause was."""
    with suppress(EOFError, OSError):
        wire.receive(spare)
        wire.send(spare, plan, [fd])
        return True
    return False


def _run_cell(host: socket.socket, plan: wire.Message) -> None:
    try:
        if "occupied" in plan:
            processes.occupy(plan["occupied"])
        CellInit(host, _CONFINE[plan["backend"]](host, plan) or Facilities()).serve()
    except EOFError:
        pass
    except Exception as error:
        wire.send(host, {"error": getattr(error, "strerror", None) or repr(error)})
    finally:
        if sys.platform == "darwin":  # Elsewhere the namespace or the broker sees to that.
            processes.end_all()
        os._exit(0)
