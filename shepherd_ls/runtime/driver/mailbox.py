"""What may cut a worker short: mail from any process, a stop from this one, and the time limit.

A worker cannot be interrupted at an arbitrary point, so there are two halves. A watcher thread
only raises `interrupt`, which ends a running command or request early. The driver's own thread
then calls `attend`, at a point where it is safe to act.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from shepherd_ls.runtime.errors import Cancelled, LimitError, Rewound, RunGone, ShepherdError
from shepherd_ls.runtime.trace import mail
from shepherd_ls.runtime.trace.log import Log

_INTERVAL = 0.05


class Mailbox:
    def __init__(self, log: Log, max_seconds: float, revert: Callable[[int, str], None]) -> None:
        self.interrupt = threading.Event()
        """Set while mail or a limit calls for whatever is under way to end early."""
        self.retry = threading.Event()
        """Set when the user wants the request to the model sent again."""
        self.deadline = time.monotonic() + max_seconds
        self._log = log
        self._max_seconds = max_seconds
        self._revert = revert
        self._stopping = False
        self._mutex = threading.Lock()

    @property
    def is_stopping(self) -> bool:
        return self._stopping

    def stop(self) -> None:
        self._stopping = True
        self.interrupt.set()

    def attend(self) -> None:
        """Act on limits and urgent mail. Either raises: Cancelled, LimitError or Rewound."""
        with self._mutex:  # Else the watcher could raise the flag for mail that is dealt with.
            self.interrupt.clear()
        if self._stopping:
            raise Cancelled
        if time.monotonic() > self.deadline:
            raise LimitError(
                f"The run reached its limit of {self._max_seconds:g} seconds. "
                "Its work so far is kept: resume it, or raise `max_seconds`."
            )
        for number, request in self._log.mail():
            if isinstance(request, mail.Stop):
                self._stopping = True
                self._log.dismiss(number)
                raise Cancelled
            if isinstance(request, mail.Revert):
                try:
                    self._revert(request.step, request.reason)
                finally:
                    self._log.dismiss(number)
                raise Rewound

    def heed(self) -> None:
        """Like `attend`, but cheap enough for a loop that waits."""
        if self.interrupt.is_set():
            self.attend()

    def watch(self, ended: threading.Event, on_allow: Callable[[], None]) -> None:
        """An allowance needs no safe point, so it takes effect in the middle of a command."""
        while not ended.wait(_INTERVAL):
            try:
                self._look(on_allow)
            except RunGone:  # Its store was deleted, so no `stop` could ever reach it.
                self.stop()
                return
            except ShepherdError:  # The trouble may pass, and a stop must still get through then.
                continue

    def _look(self, on_allow: Callable[[], None]) -> None:
        self._log.status()  # It raises if the run is gone.
        with self._mutex:
            letters = self._log.mail()
            urgent = any(isinstance(each, mail.Stop | mail.Revert) for _, each in letters)
            if urgent or self._stopping or time.monotonic() > self.deadline:
                self.interrupt.set()
        for number, request in letters:
            if isinstance(request, mail.Allow):
                on_allow()
                self._log.dismiss(number)
            elif isinstance(request, mail.Retry):
                self.retry.set()
                self._log.dismiss(number)
