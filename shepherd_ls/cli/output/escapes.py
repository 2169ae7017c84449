"""What a program on the jail's pty may send to the user's terminal.

A terminal obeys what it is sent. Some sequences set the clipboard, and some make it answer with
text of the sender's choice, which arrives as if the user had typed it. So only listed sequences
pass: those that draw, the modes that full-screen programs need, and a few questions whose answers
are numbers. The filter remembers what passed, so that the modes can be put back and no answer is
left for the user's shell to read.
"""

from __future__ import annotations

import codecs
import re

_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]"
    r"|[\]PX^_k][^\x07\x1b]*(?:\x07|\x1b\\)"
    r"|[ -/]*[0-~])?"
    r"|[\x00-\x06\x10-\x1f\x7f-\x9f]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]PX^_k][^\x07\x1b]*\x1b?|[ -/]*)\Z")
_LONGEST = 1 << 16
_DRAWS = re.compile(r"\x1b(?:\[[0-9;:]*[@A-MPSTXZ`abd-gmrsu]|\[\d? q|\[4[hl]|[78=>DEHM]|[()][0B])")
_ASKS = re.compile(r"\x1b(?:\[[56]n|\[0?c|\]1[01];\?(?:\x07|\x1b\\))")
"""For its state, the cursor's place, its kind and its colours."""
_SWITCHES = re.compile(r"\x1b\[\?([0-9;]+)([hl])")

_ON_AT_FIRST = {"7", "25"}
"""Wrapping, and the cursor."""
_REPORTING = {"1000", "1002", "1003", "1004"}
"""With these the terminal sends the mouse and the focus."""
_MODES = {"1", "5", "6", "12", "47", "1006", "1047", "1049", "2004", "2026"}
_MODES |= _ON_AT_FIRST | _REPORTING
_UNDO = {
    "m": "\x1b[0m",
    "r": "\x1b7\x1b[r\x1b8",
    "q": "\x1b[0 q",
    "h": "\x1b[4l",
    "=": "\x1b>",
    "0": "\x1b(B\x0f",
}
"""By the last character of a sequence that draws: what takes back its lasting effect."""


class EscapeFilter:
    def __init__(self, *, hears_answers: bool = True) -> None:
        """Where the terminal is not also our input, nothing passes that it would answer."""
        self._hears_answers = hears_answers
        self._modes = _MODES if hears_answers else _MODES - _REPORTING
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._last = "\n"
        self._switched: set[str] = set()
        self._undo: set[str] = set()
        self.expects_answers = False
        """Whether the terminal may have been made to send something."""

    def feed(self, data: bytes) -> bytes:
        text, self._held = self._held + self._decoder.decode(data), ""
        if (tail := _UNFINISHED.search(text)) and len(tail[0]) < _LONGEST:
            text, self._held = text[: tail.start()], tail[0]
        self._last = _SEQUENCE.sub("", text).rstrip("\r")[-1:] or self._last
        return _SEQUENCE.sub(self._judge, text).encode()

    def reset(self) -> bytes:
        """What puts the terminal back as it was, on a new line, however the program ended."""
        modes = (f"\x1b[?{n}{'h' if n in _ON_AT_FIRST else 'l'}" for n in sorted(self._switched))
        return "".join((*modes, *sorted(self._undo), self.end_line())).encode()

    def end_line(self) -> str:
        """What brings the cursor to the start of an empty line."""
        last, self._last = self._last, "\n"
        return "" if last == "\n" else "\r\n"

    def _judge(self, match: re.Match[str]) -> str:
        sequence = match[0]
        if _DRAWS.fullmatch(sequence):
            self._undo.add(_UNDO.get(sequence[-1], ""))
            return sequence
        if self._hears_answers and _ASKS.fullmatch(sequence):
            self.expects_answers = True
            return sequence
        if switch := _SWITCHES.fullmatch(sequence):
            modes = [mode for mode in switch[1].split(";") if mode in self._modes]
            return "".join(self._switch(mode, switch[2]) for mode in modes)
        return ""

    def _switch(self, mode: str, letter: str) -> str:
        if (letter == "h") == (mode in _ON_AT_FIRST):
            self._switched.discard(mode)
        else:
            self._switched.add(mode)
            self.expects_answers |= mode in _REPORTING
        return f"\x1b[?{mode}{letter}"
