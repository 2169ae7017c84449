"""Bytes from the jail: exact in a pipe or a file, and harmless on a terminal."""

from __future__ import annotations

import codecs
import re

from shepherd_ls.cli.terminal import Screen, visible

COLOUR = re.compile(r"(\x1b\[[0-9;:]{0,40}[mK])")
UNFINISHED = re.compile(r"\x1b(\[[0-9;:]{0,40})?\Z")


class Relay:
    """Passes a command's output on as it comes. On a terminal only colours stay alive."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._held = ""
        self._coloured = False

    def write(self, data: bytes, *, last: bool = False) -> None:
        if not self.screen.is_terminal:
            self.screen.write_bytes(data)
            return
        text, self._held = self._held + self._decoder.decode(data, last), ""
        if not last and (tail := UNFINISHED.search(text)):
            text, self._held = text[: tail.start()], tail[0]
        pieces = COLOUR.split(text)
        pieces[::2] = [visible(piece, keep="\n\r\b") for piece in pieces[::2]]
        self._coloured |= self.screen.color and len(pieces) > 1
        self.screen.write_bytes("".join(pieces if self.screen.color else pieces[::2]).encode())

    def close(self) -> None:
        self.write(b"", last=True)
        if self.screen.is_terminal:
            self.screen.end_line()
        if self._coloured:
            self.screen.write_bytes(b"\x1b[0m")


def print_file(screen: Screen, data: bytes) -> None:
    if not screen.is_terminal:
        screen.write_bytes(data)
    elif data:
        screen.lines(data.decode(errors="surrogateescape"))


def print_patch(screen: Screen, patch: bytes) -> None:
    if not (screen.is_terminal or screen.color):
        screen.write_bytes(patch)
        return
    section = "header"
    for line in patch.decode(errors="surrogateescape").split("\n")[:-1]:
        if line.startswith("diff --git "):
            section = "header"
        elif section == "header" and line == "GIT binary patch":
            section = "binary"
            screen.line(("Binary content; in a pipe the patch holds it.", "dim"))
        elif section != "binary" and line.startswith("@@"):
            section = "hunks"
        if section == "header":
            screen.line((line, "bold" if line.startswith(("diff", "---", "+++")) else "dim"))
        elif section == "hunks":
            style = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}.get(line[:1], "")
            text = line.removesuffix("\r")
            screen.line((text, style), ("\\r" * (text != line and line[0] in "+-"), "dim"))
