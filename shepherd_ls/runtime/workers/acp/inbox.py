"""Handing work to the driver's thread, which alone touches the jail and the trace."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from shepherd_ls.runtime.errors import Cancelled

T = TypeVar("T")


class Inbox:
    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._mutex = threading.Lock()
        self._failed: list[Future[Any]] = []
        self._closed = False

    def post(self, work: Callable[[], T]) -> Future[T]:
        """Its future raises `Cancelled` if the work failed, or was never taken up."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._mutex:
            if self._closed:
                future.set_exception(Cancelled())
            else:
                self._queue.put((work, future))
        return future

    def call(self, work: Callable[[], T]) -> T:
        return self.post(work).result()

    def serve(self, patience: float) -> bool:
        """Do one piece of work, if any comes in time. What it raises is the driver's to handle."""
        try:
            work, future = self._queue.get(timeout=patience)
        except queue.Empty:
            return False
        try:
            future.set_result(work())
        except BaseException:
            self._failed.append(future)  # Its caller waits, so the agent stays where it is.
            raise
        return True

    def close(self) -> None:
        with self._mutex, suppress(queue.Empty):
            self._closed = True
            while self._failed:
                self._failed.pop().set_exception(Cancelled())
            while True:
                self._queue.get_nowait()[1].set_exception(Cancelled())
