"""A process that ends its own child, where Landlock does not judge signals.

The child's SIGCHLD fails whichever call of its parent waits for the broker just then, such as the
second of a shell's `kill a b`. So the first call returns only once the child is dead.
"""

from __future__ import annotations

import errno
import os
import select
import signal
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import processes
from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.kernel import linux, ptrace

_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_DYING, _CLEANING_UP = 2, 0.05
"""How long to wait for a child that is sure to die, and for one that may live on."""


def is_ended_by(call: Call) -> bool:
    ending = call.name == "kill" and signed(call.args[1]) in _ENDING
    return ending and processes.parent(signed(call.args[0])) == call.pid


def end(call: Call) -> None:
    pid = signed(call.args[0])
    child = linux.pidfd_open(pid)
    try:
        if processes.parent(pid) != call.pid:
            raise refusal(errno.ESRCH)
        number = signed(call.args[1])
        patience = _DYING if processes.dies_of(pid, number) else _CLEANING_UP
        linux.pidfd_send_signal(child, number)
        select.select([child], [], [], patience)
    finally:
        os.close(child)


def end_while_stopped(call: Call) -> dict[int, ptrace.Argument]:
    """Before Linux 5.19 the SIGCHLD would fail this very call, so its caller is stopped meanwhile.

    Returns the arguments of a `kill` that does nothing, and so does not wait for the broker.
    """
    with suppress(ProcessLookupError):
        end(call)
    return {0: 0, 1: 0}
