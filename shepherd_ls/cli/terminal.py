"""Writing for a person. Whatever an agent wrote or named arrives as text, never as a control."""

from __future__ import annotations

import io
import os
import re
import select
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

Part = str | tuple[str, str]
"""Text, by itself or with a style such as `bold red`."""
Cell = Part | list[Part]

# Beside the controls: marks that reorder a line, and the stand-ins for undecodable bytes.
HAZARD = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
ASCII = str.maketrans("●○│├╰─╮…·→↵✓✗" + SPINNER, "*o||`-.~->;+x" + "." * len(SPINNER))
UNBOUNDED = 10_000


def visible(text: str, keep: str = "") -> str:
    """The text with each control spelled out, but for those in `keep`."""

    def spell(match: re.Match[str]) -> str:
        code = ord(match[0])
        if 0xDC80 <= code <= 0xDCFF:
            return f"\\x{code - 0xDC00:02x}"
        return match[0] if match[0] in keep else ascii(match[0])[1:-1]

    return HAZARD.sub(spell, text)


class Screen:
    """One output stream. Any thread may write, and a reader that has left is no error."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.is_terminal = os.isatty(fd)
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self.color = self.is_terminal and not plain
        self.closed = False
        self._encoding = getattr(sys.stdout, "encoding", "utf-8").lower()
        self._mutex = threading.RLock()
        self._tail = b"\n\n"  # The last bytes written, without styles.
        self._has_status = False

    @property
    def width(self) -> int:
        try:
            return os.get_terminal_size(self.fd).columns or 80
        except OSError:
            return UNBOUNDED

    @property
    def _mid_line(self) -> bool:
        return not self._tail.endswith(b"\n")

    def line(self, *parts: Part) -> None:
        """One whole line, on a line of its own."""
        with self._mutex:
            self.end_line()
            self._write("".join(map(self._paint, parts)) + "\n")

    def lines(self, text: str, indent: Part = "", style: str = "") -> None:
        for line in text.replace("\r\n", "\n").rstrip("\n").split("\n"):
            self.line(indent, (line, style))

    def stream(self, text: str, style: str = "") -> None:
        """A piece of running text."""
        self._write(self._paint((text.replace("\r", ""), style), keep="\n"))

    def gap(self) -> None:
        """An empty line, unless there is one above already, or nothing."""
        with self._mutex:
            self.end_line()
            if not self._tail.endswith(b"\n\n"):
                self._write("\n")

    def end_line(self) -> None:
        with self._mutex:
            if self._mid_line:
                self._write("\n")

    def fit(self, text: str, taken: int = 0) -> str:
        """The text on one line, cut to what a terminal has left after `taken` columns."""
        return self.cut(" ".join(text.split()), taken)

    def cut(self, line: str, taken: int = 0) -> str:
        """Like `fit`, but the line keeps its spaces."""
        text = visible(line)
        room = max(min(self.width, 200) - taken - 1, 10)
        if text.isascii():
            return text if len(text) <= room else text[: room - 1] + "…"
        from rich.cells import cell_len, set_cell_size

        return text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…"

    def status(self, text: str) -> None:
        """Show what is going on, on a line that the next write replaces."""
        with self._mutex:
            if self.color and not self._mid_line:
                frame = SPINNER[int(time.monotonic() * 10) % len(SPINNER)]
                tail = self._tail
                self._write(self._paint((f"{frame} {self.fit(text, 2)}", "dim")))
                self._tail, self._has_status = tail, True

    def clear_status(self) -> None:
        self.write_bytes(b"")

    def table(
        self,
        header: Sequence[str] | None,
        rows: Iterable[Sequence[Cell]],
        *,
        right: Sequence[int] = (),
        shrink: Sequence[int] = (),
    ) -> None:
        """Columns in `right` align right; those in `shrink` give way on a narrow terminal."""
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        def text(cell: Cell) -> Text:
            parts = [(p, "") if isinstance(p, str) else p for p in _listed(cell)]
            safe = ((visible(words), style) for words, style in parts)
            return Text.assemble(*safe, no_wrap=True, overflow="ellipsis")

        cells = [[text(cell) for cell in row] for row in rows]
        table = Table(box=None, pad_edge=False, show_header=bool(header), header_style="dim")
        for index in range(len(cells[0])):
            justify: Literal["left", "right"] = "right" if index in right else "left"
            name = Text(header[index] if header else "")
            table.add_column(name, justify=justify, no_wrap=index not in shrink)
        for row in cells:
            table.add_row(*row)
        page = io.StringIO()
        Console(
            file=page,
            width=self.width,
            height=25,
            force_terminal=self.color,
            color_system="standard" if self.color else None,
        ).print(table)
        self.end_line()
        self._write(re.sub(r" +$", "", page.getvalue(), flags=re.MULTILINE))

    def ask(self, question: str, still_open: Callable[[], bool] = lambda: True) -> str | None:
        """A line from stdin. None at its end, or once `still_open()` turns false."""
        self.end_line()
        self.stream(f"{question} ", "bold cyan")
        answer = b""
        # A byte at a time, since a buffered line would be invisible to the next `select`.
        while not answer.endswith(b"\n"):
            if select.select([0], [], [], 0.2)[0]:
                if not (byte := os.read(0, 1)):
                    break
                answer += byte
            elif not still_open():
                break
        if os.isatty(0) and answer.endswith(b"\n"):
            self._tail = b" \n"  # The terminal echoed the newline.
        self.end_line()
        return answer.decode(self._encoding, "replace").strip() if answer else None

    def write_bytes(self, data: bytes) -> None:
        """Bytes exactly as they are. The caller answers for what is in them."""
        with self._mutex:
            self._tail = (self._tail + data[-6:].removesuffix(b"\x1b[0m"))[-2:]
            if self._has_status:
                data, self._has_status = b"\r\x1b[K" + data, False
            rest = memoryview(data)
            while rest and not self.closed:
                try:
                    rest = rest[os.write(self.fd, rest) :]
                except BlockingIOError:
                    select.select([], [self.fd], [])
                except OSError as error:
                    self.closed = True
                    if not (isinstance(error, BrokenPipeError) or self.is_terminal):
                        raise

    def _write(self, text: str) -> None:
        if not self._encoding.startswith("utf"):
            text = text.translate(ASCII)
        self.write_bytes(text.encode(self._encoding, "replace"))

    def _paint(self, part: Part, keep: str = "") -> str:
        text, style = (part, "") if isinstance(part, str) else part
        text = visible(text, keep)
        if not (self.color and style and text):
            return text
        return f"\x1b[{';'.join(str(CODES[word]) for word in style.split())}m{text}\x1b[0m"


def _listed(cell: Cell) -> list[Part]:
    return cell if isinstance(cell, list) else [cell]
