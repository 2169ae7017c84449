"""A document's lines, and positions in them as the client counts."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate

from lsprotocol import types

from shepherd_ls.handlers.protocol.client import Client
from shepherd_ls.handlers.protocol.wire import Json

LONE_CR = re.compile(r"\r(?!\n)")
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Lines:
    """Lines end at LF, as those of hunks do. Some clients also count a lone CR."""

    def __init__(self, text: str, client: Client) -> None:
        self._text = text
        self._codec, self._width = _UNITS[client.encoding]
        self._counts_cr = client.cr_ends_lines and "\r" in text and bool(LONE_CR.search(text))

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    @cached_property
    def _rows(self) -> list[int]:
        """The client's number for each line."""
        breaks = (1 + line[:-1].count("\r") for line in self._lines)
        return list(accumulate(breaks, initial=0))

    @cached_property
    def last(self) -> int:
        """The last line that a cursor can be on in every editor."""
        return max(0, self._text.count("\n") - self._text.endswith("\n"))

    def __getitem__(self, line: int) -> str:
        return self._lines[line].removesuffix("\r") if line < len(self._lines) else ""

    def row(self, line: int) -> int:
        return self._rows[min(line, len(self._lines))] if self._counts_cr else line

    def line(self, row: int) -> int:
        return bisect_right(self._rows, row) - 1 if self._counts_cr else row

    def start(self, line: int) -> Json:
        return {"line": self.row(line), "character": 0}

    def at(self, line: int, column: int | None = None) -> Json:
        """The position after `column` code points, or at the end of the line."""
        before, row = self[line][:column], self.row(line)
        if self._counts_cr:
            row += before.count("\r")
            before = before.rpartition("\r")[2]
        units = len(before.encode(self._codec, "surrogatepass")) // self._width
        return {"line": row, "character": units}

    def shown(self, start: int, end: int) -> tuple[int, int]:
        """The first and last line on which a hunk shows. An insertion borrows one."""
        return min(start, self.last), min(max(start, end - 1), self.last)

    def span(self, start: int, end: int) -> Json:
        first, last = self.shown(start, end)
        return {"start": self.start(first), "end": self.at(last)}

    def touched(self, selection: types.Range) -> tuple[int, int]:
        """A selection's first and last line. It does not reach a line whose start it ends at."""
        start, end = selection.start, selection.end
        row = end.line - (end.character == 0 and end.line > start.line)
        return min(self.line(start.line), self.last), min(self.line(row), self.last)

    def between(self, selection: types.Range) -> str:
        if selection.start == selection.end:
            return ""
        return self._text[self._offset(selection.start) : self._offset(selection.end)]

    def _offset(self, position: types.Position) -> int:
        line = self.line(position.line)
        if line >= len(self._lines):
            return len(self._text)
        pieces = self[line].split("\r") if self._counts_cr else [self[line]]
        skipped = min(position.line - self.row(line), len(pieces) - 1)
        units = pieces[skipped].encode(self._codec, "replace")[: position.character * self._width]
        above = sum(map(len, self._lines[:line])) + line + sum(map(len, pieces[:skipped])) + skipped
        return above + len(units.decode(self._codec, "ignore"))
