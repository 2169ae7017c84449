"""The launcher's loop: one fork for each cell that the host asks for on standard input."""

from __future__ import annotations

import os
import signal
import socket
import sys
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import darwin, keeper, namespaces, processes, wire
from shepherd_ls.runtime.jail.launcher.warden import Warden

_CONFINE = {"overlay": namespaces.confine, "clone": keeper.confine, "seatbelt": darwin.confine}


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    # A namespace's first process is deaf to signals from inside only if it has no handler.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with suppress(EOFError):
        while True:
            plan, (fd,) = wire.receive(control)
            if os.fork() == 0:
                control.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _run_cell(socket.socket(fileno=fd), plan)
            os.close(fd)


def _run_cell(host: socket.socket, plan: wire.Message) -> None:
    try:
        if "occupied" in plan:
            processes.occupy(plan["occupied"])
        Warden(host, _CONFINE[plan["backend"]](host, plan)).serve()
    except EOFError:
        pass
    except Exception as error:
        wire.send(host, {"error": getattr(error, "strerror", None) or repr(error)})
    finally:
        if sys.platform == "darwin":  # Elsewhere the namespace or the keeper sees to that.
            processes.end_all()
        os._exit(0)
