"""What one run may take of the disk, of memory and of the process table."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.reserve import is_full
from shepherd_ls.runtime.settings import Settings

_TOO_LARGE = re.compile(rb"File too large|File size limit exceeded|EFBIG")
_LOOK_EVERY = 0.1
CACHES = "caches"
"""Where in its folder a backend keeps what a run writes to caches, which no step holds."""


class Limits:
    def __init__(self, layer_store: LayerStore, settings: Settings) -> None:
        self._layer_store = layer_store
        self._settings = settings
        self._spent = 0
        self._folder = ""
        self._since = self._first = self._free = self._taken = 0
        self._next_look = 0.0
        self.overdrawn = False
        """Whether a command was seen to write more than the run has left."""

    @property
    def of_cell(self) -> dict[str, int]:
        """What the cell itself enforces."""
        return {
            "file": self._settings.max_file_bytes,
            "processes": self._settings.max_processes,
            "memory": self._settings.max_memory_bytes,
        }

    @property
    def image_room(self) -> int:
        """Images are a comfort, so they stop long before a step's own files would not fit."""
        left = self._settings.max_run_bytes // 4 - self._spent
        return max(0, min(self._settings.max_image_bytes, left))

    @property
    def disk_refusal(self) -> str:
        limit = self._settings.max_run_bytes
        return f"The run may write {limit:,} bytes in all. Write less, or raise `max_run_bytes`."

    def inherit(self, layers: Iterable[str]) -> None:
        """What the run wrote before this jail counts too."""
        self._spent = max(self._spent, self._size(layers))

    def spend(self, layers: Iterable[str]) -> bool:
        """Count new layers, if they fit."""
        spent = self._spent + self._size(layers)
        if fits := spent <= self._settings.max_run_bytes:
            self._spent = spent
        return fits

    def start(self, folder: str) -> None:
        """From now on, what is written in this folder is the next step's."""
        self._folder, self.overdrawn = folder, False
        self._since = time.time_ns()
        self._note_free_space()
        self._first = self._first or self._since
        self._next_look = time.monotonic() + _LOOK_EVERY

    def is_overdrawn(self) -> bool:
        """Cheap while the disk as a whole has not lost as much as the run has left."""
        if not self.overdrawn and (began := time.monotonic()) > self._next_look:
            left = self._settings.max_run_bytes - self._spent
            self._note_free_space()
            if self._taken > left:
                self._taken = self._written()
                self.overdrawn = self._taken > left
            self._next_look = time.monotonic() + max(_LOOK_EVERY, 4 * (time.monotonic() - began))
        return self.overdrawn

    def notice(self, outcome: Outcome) -> bytes:
        """A line on the limit that a command ran into, if any."""
        settings = self._settings
        if self.overdrawn:
            words = f"The command was ended. {self.disk_refusal}"
        elif is_full(self._folder):
            words = "The disk that holds the store is full. Write less, or free some space."
        elif outcome.crowded:
            words = (
                f"The jail had more than {settings.max_processes:,} processes, so all were ended. "
                "Start fewer, or raise `max_processes`."
            )
        elif outcome.oversized:
            ended = "one was" if outcome.oversized == 1 else f"{outcome.oversized} were"
            words = (
                f"The jail's processes held more than {settings.max_memory_bytes:,} bytes of "
                f"memory, so the largest {ended} ended. Use less, or raise `max_memory_bytes`."
            )
        elif outcome.exit_code == 128 + signal.SIGXFSZ or (
            outcome.exit_code and _TOO_LARGE.search(outcome.output)
        ):
            words = (
                f"A file may have {settings.max_file_bytes:,} bytes. "
                "Write less, or raise `max_file_bytes`."
            )
        else:
            return b""
        return f"\n[{words}]\n".encode()

    def _size(self, layers: Iterable[str]) -> int:
        names = list(layers)
        return sum(size for _, size in self._layer_store.sizes(names).values()) if names else 0

    def _note_free_space(self) -> None:
        """Only losses are summed: what another program frees must not hide what the run writes."""
        status = os.statvfs(self._folder)
        free = status.f_bfree * status.f_frsize
        self._taken, self._free = self._taken + max(0, self._free - free), free

    def _written(self) -> int:
        size = 0
        for folder, _, names in os.walk(self._folder):
            since = self._first if holds(f"{self._folder}/{CACHES}", folder) else self._since
            for name in names:
                with suppress(OSError):
                    status = os.lstat(f"{folder}/{name}")
                    size += status.st_blocks * 512 if status.st_ctime_ns >= since else 0
        return size
