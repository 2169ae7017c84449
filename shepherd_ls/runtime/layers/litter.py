"""Scratch folders that hold no data any more. Removing them is slow, so nobody waits for it."""

from __future__ import annotations

import threading
from contextlib import suppress

from shepherd_ls.runtime.store import remove_tree


class Litter:
    """What is still here when the store is closed goes with the store's scratch folder."""

    def __init__(self) -> None:
        self._folders: list[str] = []
        self._clearing = threading.Lock()

    def add(self, folder: str) -> None:
        self._folders.append(folder)

    def clear_soon(self) -> None:
        if self._folders and self._clearing.acquire(blocking=False):
            threading.Thread(target=self._clear, name="litter", daemon=True).start()

    def wait(self) -> None:
        """Return once no folder is being removed."""
        with self._clearing:
            pass

    def _clear(self) -> None:
        try:
            with suppress(IndexError):
                while True:
                    remove_tree(self._folders.pop())
        finally:
            self._clearing.release()
