"""One command as the jail's processes are given it, and its output as the user is shown it."""

from __future__ import annotations

from collections.abc import Callable, Sequence


class Translation:
    """This one changes nothing: it suits a backend that shows each file at its real path."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.redirected = False
        """Whether the broker must lead the paths that its programs use into the work folder."""

    def shown(self, output: bytes) -> bytes:
        return output

    def unfinished(self, output: bytes) -> int:
        """How many bytes at the end of a piece of output cannot be shown without the next."""
        return 0

    def notice(self) -> bytes:
        """What the reader has to know about the command and the output shown so far."""
        return b""


class Relay:
    """Passes on output that comes in pieces."""

    def __init__(self, translation: Translation, sink: Callable[[bytes], None]) -> None:
        self._translation, self._sink = translation, sink
        self._held = b""

    def __call__(self, data: bytes) -> None:
        data = self._held + data
        end = len(data) - self._translation.unfinished(data)
        self._held = data[end:]
        self._sink(self._translation.shown(data[:end]))

    def finish(self) -> None:
        if self._held:
            self._sink(self._translation.shown(self._held))
