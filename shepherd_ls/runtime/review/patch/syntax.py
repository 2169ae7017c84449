"""Reading Git and plain unified patches into values. No file is looked at."""

from __future__ import annotations

import base64
import codecs
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.snapshot import LARGE
from shepherd_ls.runtime.review.hunks.text import Codec, bare, split_lines
from shepherd_ls.runtime.review.patch import mail

ESCAPES = dict(zip(b'\a\b\t\n\v\f\r"\\', b'abtnvfr"\\', strict=True))
"""The bytes that Git writes as a backslash and a letter in a quoted name."""

_MOST_LINES = 4_000_000
_MOST_BYTES = 512 << 20
_LONGEST_NAMES = 10_000
"""Two of the longest paths that are taken, with every byte quoted."""
_QUOTED = rb'"(?:[^"\\]|\\.)*+"'
_HUNK = re.compile(rb"@@ -\d{1,9}(,\d{1,9})? \+\d{1,9}(,\d{1,9})? @@")
_HEADER = re.compile(
    rb"(old mode|new mode|deleted file mode|new file mode|(?:rename|copy) (?:from|to)"
    rb"|(?:dis)?similarity index|index) (.+)"
)
_STAMP = re.compile(rb"(?:\t|(?<! ) ++)(\d{4}-\d\d-\d\d) \d\d:\d\d[\d:.]*(?: [-+][\d:]+)?\s*$")


@dataclass
class Block:
    """One `@@` section. `start` counts from 0."""

    start: int
    lines: list[tuple[bytes, bytes]]
    """Each line's sign and bytes."""
    line: int


@dataclass
class FilePatch:
    """Names are as written, with their prefixes. None stands for `/dev/null`."""

    source: str | None
    target: str | None
    git: bool = False
    prefixed: bool = False
    """Its `diff --git` line shows that each name starts with a folder such as `a/`."""
    move: dict[str, str] = field(default_factory=dict)
    """`rename from`, `copy to` and the like. These names have no prefix."""
    mode: int | None = None
    old_id: bytes = b""
    blocks: list[Block] = field(default_factory=list)
    binary: tuple[bytes, bytes] | None = None
    """`literal` or `delta`, and the inflated bytes."""
    to_epoch: bool = False
    """`diff -N` marks a deleted file by this date."""


class Room:
    """A few bytes of a patch can stand for megabytes, and all of them are held at once."""

    def __init__(self) -> None:
        self._left = _MOST_BYTES

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise UsageError(
                f"The patch unpacks to more than {_MOST_BYTES >> 20} MiB. Import it in parts."
            )


def parse(data: bytes) -> list[list[FilePatch]]:
    """The files of each commit."""
    found: list[list[FilePatch]] = []
    data, above, room = _unwrapped(data), 0, Room()
    if data.count(b"\n") > _MOST_LINES:
        raise UsageError(f"The patch has more than {_MOST_LINES:,} lines. Import it in parts.")
    for commit in mail.commits(data):
        lines = _lines(commit)
        found.append(list(_Reader(lines, above, room).files()))
        above += len(lines)
    if not any(found):
        raise UsageError(
            "The patch holds no changes. Give the output of `git diff --binary` or `diff -u`."
        )
    return found


def _unwrapped(data: bytes) -> bytes:
    """The patch as it was before an editor or a shell saved it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = Codec.detect(data).unwrap(data)
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def _lines(data: bytes) -> list[bytes]:
    # A patch of a CRLF file has CRLF in its content only, never on the lines that frame it.
    frames = re.findall(rb"(?m)^(?:\+\+\+ |diff --git ).*\n", data)
    if frames and frames[0].endswith(b"\r\n"):
        data = data.replace(b"\r\n", b"\n")
    return split_lines(data if data.endswith(b"\n") else data + b"\n")


class _Reader:
    def __init__(self, lines: list[bytes], above: int, room: Room) -> None:
        self._lines = lines
        self._room = room
        self._above = above
        """How many lines of the patch come before these."""
        self._at = 0

    def files(self) -> Iterator[FilePatch]:
        while self._at < len(self._lines):
            line = self._peek()
            if line.startswith(b"diff --git "):
                yield self._git()
            elif self._at_names() and self._peek(2).startswith(b"@@"):
                yield self._body(FilePatch(None, None))
            elif re.match(rb"diff --(cc|combined) ", line):
                raise self._bad("this is a merge's combined diff", "Diff against one parent.")
            elif re.fullmatch(rb"Binary files? .* (differ|has changed)", line):
                raise self._no_binary()
            elif _HUNK.match(line):
                raise self._bad("a hunk has no `---` and `+++` lines above it")
            else:
                self._at += 1  # Mail headers, a commit message, a diffstat.

    def _peek(self, ahead: int = 0) -> bytes:
        at = self._at + ahead
        return bare(self._lines[at]) if at < len(self._lines) else b""

    def _take(self) -> bytes:
        self._at += 1
        return self._peek(-1)

    def _take_names(self) -> bytes:
        if len(self._peek()) > _LONGEST_NAMES:
            raise self._bad("no file has so long a name")
        return self._take()

    def _at_names(self) -> bool:
        return self._peek().startswith(b"--- ") and self._peek(1).startswith(b"+++ ")

    def _git(self) -> FilePatch:
        file = FilePatch(*_git_names(self._take_names().removeprefix(b"diff --git ")), git=True)
        file.prefixed = file.source != file.target
        while header := _HEADER.fullmatch(self._peek()):
            key, value = header[1].decode(), header[2]
            if key.endswith(("from", "to")):
                file.move[key] = _unquoted(value)
            elif key == "index":
                file.old_id = value.partition(b"..")[0]
                if value.rstrip().endswith(b" 160000"):
                    raise self._no_submodule()
            elif key.endswith("mode"):
                if value.strip() == b"160000":
                    raise self._no_submodule()
                if not re.fullmatch(rb"(100[0-7]{3}|120000)\s*", value):
                    raise self._bad("this is no file mode")
                if key.startswith("new"):
                    file.mode = int(value, 8)
                file.source = None if key == "new file mode" else file.source
                file.target = None if key == "deleted file mode" else file.target
            self._at += 1
        if self._peek() == b"GIT binary patch":
            self._at += 1
            file.binary = self._binary()
        elif self._peek().startswith(b"Binary files "):
            if file.target is not None:
                raise self._no_binary()
            self._at += 1
        elif self._at_names():
            self._body(file)
        elif not (file.move or file.mode or file.target is None):
            raise self._bad("a file's header is followed by no change")
        return file

    def _body(self, file: FilePatch) -> FilePatch:
        file.source = _name(self._take_names()[4:], file.git)
        stamp = None if file.git else _STAMP.search(self._peek())
        file.to_epoch = bool(stamp and stamp[1] in (b"1970-01-01", b"1969-12-31"))
        file.target = _name(self._take_names()[4:], file.git)
        file.blocks.append(self._block())
        while self._peek().startswith(b"@@"):
            file.blocks.append(self._block())
        line = self._peek()
        if line[:1] in (b"+", b"-", b" ") and line.strip(b"- ") and not self._at_names():
            raise self._bad("the hunk is longer than its header says")
        return file

    def _block(self) -> Block:
        from unidiff.errors import UnidiffParseError
        from unidiff.patch import PatchSet

        if not (header := _HUNK.match(self._peek())):
            raise self._bad("this is no hunk header")
        first = end = self._at + 1
        while end < len(self._lines) and self._lines[end][:1] in b" +-\\\r\n":
            end += 1
        # unidiff sees only each line's sign: it is exact about counts, but not about bytes.
        signs = [line[:1].strip() or b" " for line in self._lines[first:end]]
        skeleton = b"\n".join([b"--- a\n+++ b", header[0], *signs, b""]).decode()
        try:
            hunk = PatchSet(skeleton.replace("\\", "\\ No newline at end of file"))[0][0]
        except UnidiffParseError:
            raise self._bad("the hunk's lines do not add up to its header") from None
        block = Block(hunk.source_start - bool(hunk.source_length), [], self._above + first)
        self._at = first + len(hunk)
        for sign, line in zip(signs, self._lines[first : self._at], strict=False):
            if sign != b"\\":
                block.lines.append((sign, line[1:] if line.startswith(sign) else line))
            elif block.lines:
                block.lines[-1] = block.lines[-1][0], block.lines[-1][1].removesuffix(b"\n")
        return block

    def _binary(self) -> tuple[bytes, bytes]:
        if not (head := re.fullmatch(rb"(literal|delta) (\d{1,12})", self._take())):
            raise self._bad("the binary data is damaged")
        size, packed = int(head[2]), bytearray()
        if size > LARGE:
            raise self._bad("the file is too large to propose", "Copy it in by hand.")
        self._room.take(size)
        try:
            while line := self._take().strip():
                length = line[0] - (ord("A") - 1 if line[0] <= ord("Z") else ord("a") - 27)
                packed += base64.b85decode(line[1:])[:length]
            inflater = zlib.decompressobj()
            data = inflater.decompress(packed, size + 1)
        except (ValueError, zlib.error):
            raise self._bad("the binary data is damaged") from None
        if len(data) != size or not inflater.eof:
            raise self._bad("the binary data is damaged")
        return head[1], data

    def _bad(self, what: str, cure: str = "Make the patch again.") -> UsageError:
        line = self._above + min(self._at + 1, len(self._lines))
        return UsageError(f"Cannot read the patch at line {line}: {what}. {cure}")

    def _no_binary(self) -> UsageError:
        return self._bad("a binary file's bytes are missing", "Make it with `git diff --binary`.")

    def _no_submodule(self) -> UsageError:
        return self._bad("it moves a submodule", "Make it with `--ignore-submodules`.")


def _git_names(names: bytes) -> tuple[str, str]:
    """Unquoted names may hold spaces. They are equal in length unless other lines give them."""
    if quoted := re.fullmatch(rb"(%b) (.+)|(.+) (%b)" % (_QUOTED, _QUOTED), names):
        source, target = (part for part in quoted.groups() if part)
        return _unquoted(source), _unquoted(target)
    middle = len(names) // 2
    return os.fsdecode(names[:middle]), os.fsdecode(names[middle + 1 :])


def _name(text: bytes, git: bool) -> str | None:
    """A name ends at its closing quote, or else before a date, or else at a tab."""
    if quoted := re.match(_QUOTED, text):
        text = quoted[0]
    elif not git and (stamp := _STAMP.search(text)):
        text = text[: stamp.start()]
    else:
        text = text.partition(b"\t")[0] if b"\t" in text else text.rstrip(b" ")
    name = _unquoted(text)
    return None if name == "/dev/null" else name


def _unquoted(name: bytes) -> str:
    if not re.fullmatch(_QUOTED, name):
        return os.fsdecode(name)
    letters = {letter: byte for byte, letter in ESCAPES.items()}

    def unescape(found: re.Match[bytes]) -> bytes:
        code = found[1]
        return bytes([int(code, 8) if len(code) == 3 else letters.get(code[0], code[0])])

    return os.fsdecode(re.sub(rb"\\([0-3][0-7]{2}|.)", unescape, name[1:-1]))
