"""Turning a change of a file's bytes into minimal edits of an editor's text."""

from __future__ import annotations

import re
from contextlib import suppress

from lsprotocol import types

from shepherd_ls.handlers.protocol.client import Client
from shepherd_ls.handlers.protocol.lines import LONE_CR, Lines
from shepherd_ls.runtime.review.hunks.diff import diff, split_lines
from shepherd_ls.runtime.review.hunks.text import Codec, bare, ending, is_binary, sole_ending

# Editors ask about these, or take a file that holds one for another kind of file.
_UNUSUAL = re.compile("[\0\u2028\u2029\ufeff]")


class Inexact(Exception):
    """A text edit cannot make this change. The message is a clause about the file."""


def as_loaded(data: bytes) -> str | None:
    """The text of a closed file, if every editor would load it and save it byte for byte."""
    codec = Codec.detect(data)
    text = codec.decode(data)
    plain = codec.encoding == "utf-8" and sole_ending(data) and not _UNUSUAL.search(text)
    return text if plain and (text.endswith("\n") or not data) else None


def changed_text(text: str, before: bytes, after: bytes) -> str:
    """What a buffer that shows `before` as `text` should hold to stand for `after`."""
    codec, new_codec = Codec.detect(before), Codec.detect(after)
    if is_binary(before) or is_binary(after):
        raise Inexact("it is binary")
    if codec != new_codec and not (after.isascii() and not codec.bom):
        raise Inexact("its encoding changes")
    if codec.encoding == "latin-1" and "\ufffd" in text:
        raise Inexact("the editor has read it in the wrong encoding")
    old, new = split_lines(codec.unwrap(before)), split_lines(codec.unwrap(after))
    shown = _encoded(text)
    eol = sole_ending(b"".join(shown)) and ending(shown)
    edits = diff(old, new)
    for start, end, new_start, new_end in edits:
        was, now = old[start:end], new[new_start:new_end]
        if any(b"\r" in bare(line) for line in now):
            raise Inexact("a new line holds a carriage return")
        same = list(map(bare, was)) == list(map(bare, now))
        if same and b"".join(was).rstrip(b"\r\n") != b"".join(now).rstrip(b"\r\n"):
            raise Inexact("its line endings change")
    if b"\n" in after and sole_ending(b"".join(new)) not in (None, ending(old)):
        raise Inexact("its line endings change")

    def typed(line: bytes) -> bytes:
        line = _widened(line, text) if codec.encoding == "latin-1" else line
        return bare(line) + eol if eol and line.endswith(b"\n") else line

    if len(shown) == len(old):  # Lines that the editor shows its own way then stay as they are.
        for start, end, new_start, new_end in reversed(edits):
            shown[start:end] = map(typed, new[new_start:new_end])
        return b"".join(shown).decode(errors="surrogatepass")
    whole = b"".join(map(typed, new)).decode(errors="surrogatepass")
    return LONE_CR.sub(eol.decode(), whole) if eol else whole


def text_edits(text: str, goal: str, client: Client) -> list[types.TextEdit]:
    """Whole-line edits, shaped so that Neovim too gets the end of a file right."""
    old, new, lines = _encoded(text), _encoded(goal), Lines(text, client)
    found = []
    for start, end, new_start, new_end in diff(old, new):
        inserted = b"".join(new[new_start:new_end]).decode(errors="surrogatepass")
        first, last = lines.start(start), lines.start(end)
        if not old:
            last = lines.start(1)
        elif start == len(old):
            # Text put after the last line would gain a blank one, so take in that line's ending.
            first = lines.at(start - 1)
            inserted = ("\r\n" if text.endswith("\r\n") else "\n") + inserted
        elif end == len(old) and not text.endswith("\n") and inserted[-1:] not in ("", "\n"):
            last = lines.at(end - 1)
        span = types.Range(types.Position(**first), types.Position(**last))
        found.append(types.TextEdit(span, inserted))
    return found


def reads_as(text: str, goal: str) -> bool:
    """Whether two texts differ only in what editors normalise."""
    one, other = (each.replace("\r\n", "\n") for each in (text, goal))
    return one in (other, other + "\n") or one + "\n" == other


def _encoded(text: str) -> list[bytes]:
    return split_lines(text.encode(errors="surrogatepass"))


def _widened(line: bytes, text: str) -> bytes:
    """A legacy line as UTF-8. Most editors read Latin-1 as its Windows superset."""
    if not re.search("[\x80-\x9f]", text):
        with suppress(UnicodeError):
            return line.decode("cp1252").encode()
    return line.decode("latin-1").encode()
