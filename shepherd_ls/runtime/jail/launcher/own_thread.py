"""A thread that starts programs. Capabilities and filters belong to a thread, and are inherited."""

from __future__ import annotations

import _thread
from _queue import SimpleQueue  # `queue` would bring in `threading`, which slows every fork.
from collections.abc import Callable


class OwnThread:
    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], int]] = SimpleQueue()
        self._results: SimpleQueue[int | Exception] = SimpleQueue()
        _thread.start_new_thread(self._serve, ())

    def run(self, call: Callable[[], int]) -> int:
        self._calls.put(call)
        if isinstance(result := self._results.get(), Exception):
            raise result
        return result

    def _serve(self) -> None:
        while True:
            try:
                self._results.put(self._calls.get()())
            except Exception as error:
                self._results.put(error)
