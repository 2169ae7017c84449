"""A command's output in bounded memory."""

from __future__ import annotations

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


class Bounded:
    """Keeps the start and the end, where commands say the most."""

    def __init__(self, limit: int) -> None:
        self._room = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def add(self, data: bytes) -> None:
        self._total += len(data)
        taken = self._room - len(self._head)
        self._head += data[:taken]
        self._tail += data[taken:][-self._room :]
        del self._tail[: -self._room]

    def value(self) -> bytes:
        head, tail = self._head, self._tail
        cut = self._total - len(head) - len(tail)
        notice = f"\n[... {cut:,} of {self._total:,} bytes cut here ...]\n" if cut else ""
        return bytes(head + notice.encode() + tail)


def readable(output: bytes) -> str:
    """Text that any model API takes: valid Unicode, without colour codes or NUL."""
    return _ESCAPES.sub("", output.decode(errors="replace")).replace("\0", "\N{SYMBOL FOR NULL}")


def bounded(text: str, limit: int) -> str:
    """A result that is text already, kept as a command's output would be."""
    kept = Bounded(limit)
    kept.add(text.encode(errors="replace"))
    return readable(kept.value())


def transcript(output: bytes) -> str:
    """What was written to a terminal, as plain lines."""
    return re.sub("\r*\n\r*", "\n", readable(output))
