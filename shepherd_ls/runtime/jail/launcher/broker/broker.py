"""The broker: it answers the calls that a `clone` cell's filter hands over."""

from __future__ import annotations

import _thread
import errno
import fcntl
import os
import select
import signal
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import processes
from shepherd_ls.runtime.jail.launcher.broker import files
from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.broker.sockets import Sockets
from shepherd_ls.runtime.jail.launcher.kernel import linux
from shepherd_ls.runtime.jail.launcher.rights import Rights

_SET_FLAGS, _WAKE_AT_ONCE = 0x40082104, 1
_ENDING = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
_TARGET_ARGUMENT = {"fcntl": 2, "setpriority": 1, "ioprio_set": 1}


class Broker:
    def __init__(self, listener: int, init: int, rights: Rights, sockets: Sockets) -> None:
        self._listener = listener
        self._init = init
        self._rights = rights
        self._sockets = sockets
        # Until we take a call, a signal can fail it with EINTR. This keeps that moment short.
        with suppress(OSError):
            fcntl.ioctl(listener, _SET_FLAGS, _WAKE_AT_ONCE)

    def start(self) -> None:
        _thread.start_new_thread(self._serve, ())

    def _serve(self) -> None:
        while True:
            try:
                call = Call(self._listener)
            except OSError:  # Its caller was interrupted, or the cell is ending.
                os.sched_yield()
                continue
            if call.name == "connect":  # It may block on a listener that is waiting for us.
                try:
                    _thread.start_new_thread(self._answer, (call,))
                except RuntimeError:
                    with suppress(OSError):
                        call.answer(error=errno.EAGAIN)
            else:
                self._answer(call)

    def _answer(self, call: Call) -> None:
        value, error, proceed = 0, 0, False
        try:
            if call.name in files.METADATA:
                files.change_metadata(call, self._rights)
            elif call.name in files.NAMES:
                files.change_name(call, self._rights)
            elif call.name == "connect":
                self._sockets.connect(call)
            elif call.name == "socket":
                value = self._sockets.create(call)
            elif call.name == "socketpair":
                self._sockets.pair(call)
            elif call.name == "ioctl":
                value = files.open_terminal(call)
            elif _ends_own_child(call):
                _end_child(call)
            else:
                # These alone go on in the kernel. They are judged by a process id in a register,
                # which unlike memory cannot change, and a signal must come from its real sender.
                self._check_target(call)
                proceed = True
        except Exception as failure:  # Whatever went wrong, the caller must not wait for ever.
            error = getattr(failure, "errno", None) or errno.EINVAL
        with suppress(OSError):
            call.answer(value, error, proceed=proceed)

    def _check_target(self, call: Call) -> None:
        pid = signed(call.args[_TARGET_ARGUMENT.get(call.name, 0)])
        if pid == 0:  # Itself, or its group.
            return
        if pid > 0:
            os.getpgid(pid)
            if not self._is_inside(pid):
                raise refusal(errno.EPERM)
        elif not any(_group(each) == -pid for each in self._members()):
            # A group lies in one session, and a session is all inside or all outside.
            raise refusal(errno.ESRCH)

    def _is_inside(self, pid: int) -> bool:
        while pid > 1:
            if (pid := processes.parent(pid)) == self._init:
                return True
        return False

    def _members(self) -> set[int]:
        return processes.descendants().keys() - {self._init}


def _ends_own_child(call: Call) -> bool:
    ending = call.name == "kill" and signed(call.args[1]) in _ENDING
    return ending and processes.parent(signed(call.args[0])) == call.pid


def _end_child(call: Call) -> None:
    """Answer once it is dead. In a shell's `kill a b`, its SIGCHLD would fail the next call."""
    pid = signed(call.args[0])
    child = call.hold(linux.pidfd_open(pid))
    if processes.parent(pid) != call.pid:
        raise refusal(errno.ESRCH)
    call.confirm()
    linux.pidfd_send_signal(child, signed(call.args[1]))
    select.select([child], [], [], 0.05)


def _group(pid: int) -> int | None:
    with suppress(ProcessLookupError):
        return os.getpgid(pid)
    return None
