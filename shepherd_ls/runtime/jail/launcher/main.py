"""The launcher's loop: one fork for each cell that the host asks for on standard input."""

from __future__ import annotations

import os
import signal
import socket
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import namespaces, wire
from shepherd_ls.runtime.jail.launcher.warden import Warden

_CONFINE = {"overlay": namespaces.confine}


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
        _CONFINE[plan["backend"]](host, plan)
        Warden(host).serve()
    except Exception as error:
        wire.send(host, {"error": getattr(error, "strerror", None) or repr(error)})
    finally:
        os._exit(0)
