"""Learning that a store changed, from any process. Correctness never rests on it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from pathlib import Path

TICK = 0.5
"""Seconds between looks at what sends no signal: new stores, dead owners, files on disk."""


class Watcher:
    """Calls `wake`, in its own thread, on each signal and at least once a tick."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._folders: frozenset[Path] = frozenset()
        self._interrupt = threading.Event()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def watch(self, folders: Collection[Path]) -> None:
        if self._folders != frozenset(folders):
            self._folders = frozenset(folders)
            self._interrupt.set()

    def stop(self) -> None:
        self._stopped = True
        self._interrupt.set()
        if self._thread.is_alive():
            self._thread.join(5)  # The interpreter must not exit under watchfiles's native code.

    def _run(self) -> None:
        while True:
            self._interrupt.clear()
            if self._stopped:
                return
            if self._folders:
                self._follow_signals()
            while not self._interrupt.wait(TICK):
                self._wake()

    def _follow_signals(self) -> None:
        import watchfiles

        try:
            for _ in watchfiles.watch(
                *self._folders,
                watch_filter=None,
                debounce=100,
                step=25,
                stop_event=self._interrupt,
                rust_timeout=int(TICK * 1000),
                yield_on_timeout=True,
                recursive=False,
            ):
                self._wake()
        except (OSError, RuntimeError):
            return  # Out of watches, or the store is gone: the ticks see the same, a little later.
