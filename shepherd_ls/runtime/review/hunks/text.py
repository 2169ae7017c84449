"""Between a file's bytes and an editor's text."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass

from shepherd_ls.runtime.review.hunks.diff import Lines, diff, split_lines

__all__ = ["Codec", "bare", "ending", "from_buffer", "is_binary", "sole_ending", "split_lines"]

_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Codec:
    """A file's encoding and byte order mark. What is not Unicode is read as Latin-1."""

    encoding: str = "utf-8"
    bom: bytes = b""

    @staticmethod
    def detect(data: bytes) -> Codec:
        """A codec that gives these very bytes back."""
        if data.isascii():
            return Codec()
        if wide := _WIDE.get(data[:2]):
            with suppress(UnicodeError):
                if "\0" not in data[2:].decode(wide):
                    return Codec(wide, data[:2])
        bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        try:
            data.decode()
        except UnicodeError:
            return Codec("latin-1", bom)
        return Codec("utf-8", bom)

    @property
    def wide(self) -> bool:
        return self.bom in _WIDE

    def decode(self, data: bytes) -> str:
        return data.removeprefix(self.bom).decode(self.encoding, "replace")

    def encode(self, text: str) -> bytes:
        """Raises UnicodeEncodeError if the encoding lacks one of the characters."""
        return self.bom + text.encode(self.encoding)

    def unwrap(self, data: bytes) -> bytes:
        """The bytes that are diffed: no byte order mark, and UTF-8 in place of UTF-16."""
        return self.decode(data).encode() if self.wide else data.removeprefix(self.bom)

    def wrap(self, body: bytes) -> bytes:
        return self.encode(Codec.detect(body).decode(body)) if self.wide else self.bom + body


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8000] and not Codec.detect(data).wide


def bare(line: bytes) -> bytes:
    """A line without its ending."""
    return line[:-1].removesuffix(b"\r") if line.endswith(b"\n") else line


def ending(lines: Lines) -> bytes:
    """The line ending that a text mostly uses, judged by its start."""
    sample = [line.endswith(b"\r\n") for line in lines[:100] if line.endswith(b"\n")]
    return b"\r\n" if 2 * sum(sample) > len(sample) else b"\n"


def sole_ending(body: bytes) -> bytes | None:
    """The one line ending of a text, or None if it mixes them or holds a lone CR."""
    if b"\r" not in body:
        return b"\n"
    return b"\r\n" if body.count(b"\r") == body.count(b"\r\n") == body.count(b"\n") else None


def from_buffer(disk: bytes | None, text: str) -> bytes:
    """The bytes that an editor's text stands for.

    Editors hide or change byte order marks, line endings, the final newline and bytes that they
    cannot decode. None of that is the user's edit, so lines that differ only so stay the disk's.
    """
    typed = _utf8(text)
    if not disk:
        return b"" if disk is not None and not bare(typed) else typed
    codec = Codec.detect(disk)
    body = codec.unwrap(disk)
    if not body.startswith(codecs.BOM_UTF8):
        typed = typed.removeprefix(codecs.BOM_UTF8)
    if typed == body:
        return disk
    legacy = codec.encoding == "latin-1"
    saved, shown = sole_ending(body), sole_ending(typed)
    if saved and shown and body.endswith(b"\n") and not legacy:
        return codec.wrap(typed if shown == saved else typed.replace(shown, saved))
    seen = _as_shown(body, text) if legacy else body
    flat, flat_typed = _flat(seen), _flat(typed)
    if flat_typed == flat or (not flat.endswith(b"\n") and flat_typed == flat + b"\n"):
        return disk
    return codec.wrap(_restore(split_lines(body), split_lines(seen), typed, legacy))


def _utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeError:  # JSON can carry half a surrogate pair; editors save it as U+FFFD.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def _flat(body: bytes) -> bytes:
    return body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _as_shown(body: bytes, text: str) -> bytes:
    """What an editor made of bytes that are not UTF-8, judged by the text that it holds."""
    if "\ufffd" in text:
        return body.decode("utf-8", "replace").encode()
    windows = not re.search("[\x80-\x9f]", text)
    return body.decode("cp1252" if windows else "latin-1", "replace").encode()


def _restore(saved: Lines, seen: Lines, typed: bytes, legacy: bool) -> bytes:
    """The typed text, with the saved bytes of each line that the user did not change."""
    lines = split_lines(typed)
    usual = ending(saved)
    normalised = sole_ending(typed) is not None
    result: list[bytes] = []
    at = 0
    for edit in diff([bare(x) + b"\n" for x in seen], [bare(x) + b"\n" for x in lines]):
        result += saved[at : edit.start]
        at = edit.end
        for line in lines[edit.new_start : edit.new_end]:
            new = bare(line) + usual if normalised else line
            result.append(_narrow(new) if legacy else new)
    result += saved[at:]
    result[:-1] = [line if line.endswith(b"\n") else line + usual for line in result[:-1]]
    if result and not typed.endswith(b"\n"):
        result[-1] = bare(result[-1])
    return b"".join(result)


def _narrow(line: bytes) -> bytes:
    for encoding in ("latin-1", "cp1252"):
        with suppress(UnicodeError):
            return line.decode().encode(encoding)
    return line
