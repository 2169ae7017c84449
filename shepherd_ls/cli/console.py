"""Lending the user's terminal to a jailed command: its keys go in, and the command draws on it.

The command never holds this terminal. It has a pty of its own, and the host copies between the two,
so Ctrl-C, Ctrl-Z and line editing all happen in there.
"""

from __future__ import annotations

import glob
import os
import re
import select
import termios
import tty
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from shepherd_ls.cli.output.escapes import EscapeFilter
from shepherd_ls.cli.terminal import Screen, visible

_PASSED = ("COLORTERM", "NO_COLOR", "EDITOR", "VISUAL", "PAGER", "LESS")
_TERMINFO = ("/etc/terminfo", "/lib/terminfo", "/usr/share/terminfo")
# The filter keeps this question from the jail, so its answer is ours, and comes after any other.
_LAST_QUESTION, _LAST_ANSWER = b"\x1b[>c", re.compile(rb"\x1b\[>[0-9;]*c")
_PATIENCE = 2


class Console:
    """The user's side of `--tty`."""

    def __init__(self, screen: Screen, notices: Screen) -> None:
        self._screen, self._notices = screen, notices
        self._filter = EscapeFilter(hears_answers=os.isatty(0))

    @property
    def env(self) -> Mapping[str, str]:
        name = os.environ.get("TERM", "")
        # A description that came with the user's terminal program is not visible in the jail.
        known = name and any(glob.glob(f"{at}/*/{glob.escape(name)}") for at in _TERMINFO)
        passed = {each: os.environ[each] for each in _PASSED if each in os.environ}
        return passed | {"TERM": name if known else "xterm-256color"}

    def size(self) -> tuple[int, int]:
        for fd in (1, 2, 0):
            with suppress(termios.error):
                if all(size := termios.tcgetwinsize(fd)):
                    return size
        return 24, 80

    def write(self, data: bytes) -> None:
        self._screen.write_bytes(self._filter.feed(data) if self._screen.is_terminal else data)

    def say(self, words: str) -> None:
        """A line of our own among the command's. In raw mode a newline returns no carriage."""
        text = f"\x1b[33m{visible(words)}\x1b[39m" if self._notices.color else visible(words)
        self._notices.write_bytes(f"{self._filter.end_line()}{text}\r\n".encode())

    @contextmanager
    def attached(self, pty: int) -> Iterator[None]:
        self._screen.clear_status()
        modes = termios.tcgetattr(0) if os.isatty(0) else None
        if modes:
            termios.tcsetattr(pty, termios.TCSANOW, modes)
            tty.setraw(0, termios.TCSADRAIN)
        try:
            yield
        finally:
            self._screen.write_bytes(self._filter.reset())
            if modes:
                with suppress(termios.error, OSError):  # The window may have been closed.
                    self._drop_answers()
                    termios.tcsetattr(0, termios.TCSADRAIN, modes)

    def _drop_answers(self) -> None:
        """An answer that is still on its way would reach the user's shell as typed text."""
        if not self._filter.expects_answers:
            return
        self._screen.write_bytes(_LAST_QUESTION)
        heard = b""
        while not _LAST_ANSWER.search(heard) and select.select([0], [], [], _PATIENCE)[0]:
            if not (data := os.read(0, 4096)):
                return
            heard = heard[-32:] + data
