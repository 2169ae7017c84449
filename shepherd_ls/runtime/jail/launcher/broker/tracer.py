"""Having a caller make its call again, with other arguments."""

from __future__ import annotations

import _thread
from collections.abc import Callable, Mapping
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher.broker.call import Call
from shepherd_ls.runtime.jail.launcher.kernel import ptrace


class Tracer:
    def __init__(self) -> None:
        self.traced: set[int] = set()
        """The threads whose present call has its new arguments."""
        self._seizing = _thread.allocate_lock()

    def amend(self, call: Call, arguments: Callable[[], Mapping[int, ptrace.Argument]]) -> bool:
        """False if a debugger has the caller, which then still needs an answer.

        `arguments` is called while the caller is stopped. Use a thread that ends afterwards.
        """
        with suppress(OSError):  # The caller was killed, or interrupted.
            with self._seizing:
                # Before Linux 5.19, a signal may have taken the caller on to another call.
                call.confirm()
                try:
                    tracee = ptrace.Tracee(call.pid)
                except PermissionError:
                    return False
                if not call.is_waiting():
                    tracee.abandon()
                    return True
            self.traced.add(call.pid)
            try:
                tracee.interrupt()
                with suppress(FileNotFoundError):  # On such a kernel, that has restarted the call.
                    call.answer(error=ptrace.RESTART)
                if tracee.wait_for_restart():
                    tracee.call_with(arguments())
            finally:
                self.traced.discard(call.pid)
                tracee.release()
        return True
