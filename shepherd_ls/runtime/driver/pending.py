"""Calling what may hang, such as a model or a supervisor, without being held by it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Pending(Generic[T]):
    """Unlike an executor's future, it does not keep the process alive when it is abandoned."""

    def __init__(self, function: Callable[[], T]) -> None:
        self._done = threading.Event()
        self._value: T
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=(function,), daemon=True).start()

    def result(self, meanwhile: Callable[[], None]) -> T:
        """Wait. `meanwhile` is called often, and gives up the wait by raising."""
        while not self._done.wait(0.01):
            meanwhile()
        if self._error:
            raise self._error
        return self._value

    def _run(self, function: Callable[[], T]) -> None:
        try:
            self._value = function()
        except BaseException as error:
            self._error = error
        finally:
            self._done.set()
