"""Applying a patch to a snapshot."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from dataclasses import replace

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.ignore import is_git
from shepherd_ls.runtime.layers.snapshot import LARGE, Snapshot, parents
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.diff import Lines
from shepherd_ls.runtime.review.hunks.placement import join
from shepherd_ls.runtime.review.hunks.text import Codec, bare, ending, split_lines
from shepherd_ls.runtime.review.merge.files import Found, FrozenFiles, Obstacle
from shepherd_ls.runtime.review.merge.stack import stack
from shepherd_ls.runtime.review.patch.syntax import Block, FilePatch, Room, parse


def apply_patch(layer_store: LayerStore, base: Snapshot, data: bytes) -> Snapshot:
    """`base` with a Git or plain unified patch on top. One that does not fit is a UsageError."""
    return stack(layer_store, base, edits(layer_store, base, data))


def edits(layer_store: LayerStore, base: Snapshot, data: bytes) -> dict[str, Content | None]:
    """What the patch makes of each file that it names. Nothing is stored."""
    patching = _Patching(layer_store, base)
    for files in parse(data):
        patching.commit(files)
    return patching.finish()


class _Patching:
    def __init__(self, layer_store: LayerStore, base: Snapshot) -> None:
        self._base = base
        self._files = FrozenFiles(layer_store, base)
        self._writes: dict[str, Content | None] = {}
        self._room = Room()
        self._originals: dict[str, Found] = {}
        """What the commit's copies and renames start from."""
        self._leaving: set[str] = set()
        self._arrived: set[str] = set()
        """The names that the commit renames away, and those that it has made so far."""

    def commit(self, files: list[FilePatch]) -> None:
        """Git lists files by name, so a copy or a rename starts from the commit's old files."""
        moves = [(file, self._paths(file)[0] or "") for file in files if file.move]
        self._originals = {source: self._read(source) for _, source in moves}
        self._leaving = {source for file, source in moves if "rename from" in file.move}
        self._arrived = set()
        for file in files:
            self._apply(file)

    def _apply(self, file: FilePatch) -> None:
        source, target = self._paths(file)
        path = target or source or ""
        found = (source and (self._originals[source] if file.move else self._read(source))) or None
        old = found if isinstance(found, Content) else None
        # `diff -N` shows a new file as an empty one that grew.
        grows = not file.git and all(s == b"+" for b in file.blocks for s, _ in b.lines)
        if source and not old and not (grows and file.blocks[0].start == 0):
            why = found.reason if isinstance(found, Obstacle) else "there is no such file"
            raise _misfit(source, why)
        if target and (target != source or not old):
            is_free = target in self._leaving and target not in self._arrived
            if not is_free and isinstance(self._read(target), Content):
                raise _misfit(target, "it already exists")
            self._arrived.add(target)
        data = self._data(file, old, path)
        before = self._writes.get(path)
        self._room.take(len(data) - (len(before.data) if before else 0))
        if target is None and data and file.blocks:
            raise _misfit(path, "it holds more than the patch deletes")
        if source and (target is None or self._renames_away(file, source)):
            self._writes[source] = None
        if target and file.to_epoch and not data:
            self._writes[target] = None
        elif target:
            new = replace(old, data=data) if old else Content(data)
            if file.mode == 0o120000:
                new = Content(data, 0o777, link=True)
            elif file.mode:
                new = (Content(data) if new.link else new).with_executable(bool(file.mode & 0o100))
            if new.link and (not data or b"\0" in data or len(data) > 1023):
                raise _misfit(target, "a link cannot have that target")
            self._writes[target] = new

    def _renames_away(self, file: FilePatch, source: str) -> bool:
        """False too if the commit has given that name other content, which then stays."""
        is_untouched = source not in self._arrived and self._read(source) == self._originals.get(
            source
        )
        return "rename from" in file.move and is_untouched

    def finish(self) -> dict[str, Content | None]:
        """Git lists files by name, so what is in a new file's way may be deleted after it."""
        gone = {path for path, content in self._writes.items() if content is None}
        for path in self._writes.keys() - gone:
            found = self._files.read(path)
            if isinstance(found, Obstacle) and not (
                found.files is not None and found.files <= gone
            ):
                raise _misfit(path, found.reason)
            if blocker := next((each for each in parents(path) if self._writes.get(each)), None):
                raise _misfit(path, f"{blocker} is not a folder")
        return self._writes

    def _read(self, path: str) -> Found:
        return self._writes[path] if path in self._writes else self._files.read(path)

    def _paths(self, file: FilePatch) -> tuple[str | None, str | None]:
        if file.move:
            ends = {key.split()[1]: self._checked(name) for key, name in file.move.items()}
            if len(ends) != 2:
                raise _misfit(min(ends.values()), "its rename has only one end")
            return ends["from"], ends["to"]
        names = [name for name in (file.target, file.source) if name is not None]
        if not names:
            raise _misfit("/dev/null", "the patch names no file")
        rests = [name.partition("/")[2] for name in names if not name.startswith("/")]
        if len(names) == 2:
            prefixed = len(rests) == 2 and rests[0] == rests[1] != "" and names[0] != names[1]
        else:
            usual = not file.git and names[0].startswith(("a/", "b/", "c/", "i/", "w/"))
            prefixed = bool(rests) and (file.prefixed or usual)
        choices = rests if prefixed else [*names, *filter(None, rests)]
        # A plain patch may name a copy, such as `x.orig`, on one side.
        known = (each for each in choices if isinstance(self._read(_clean(each)), Content))
        path = self._checked(next(known, choices[0]) if file.source else choices[0])
        return file.source and path, file.target and path

    def _checked(self, name: str) -> str:
        path = posixpath.normpath(name)
        located = self._base.locate(path)
        if any(map(is_git, name.split("/"))) or (located and located[0].git):
            raise UsageError(f"The patch changes {name!r}, in a Git folder. Take that file out.")
        if not located or not located[1]:
            raise UsageError(
                f"The patch changes {name!r}, outside the workspace. "
                "Make it again from the workspace's folder."
            )
        if path != _clean(path):
            raise _misfit(name[:80], "no file can have that name")
        return path

    @staticmethod
    def _data(file: FilePatch, old: Content | None, path: str) -> bytes:
        before = old.data if old else b""
        if not file.blocks and (file.binary or file.target is None):
            if file.old_id:
                fits = old.has_git_id(file.old_id) if old else not file.old_id.strip(b"0")
            else:
                fits = not before
            if not fits:
                raise _misfit(path, "it is not the file that the patch was made from")
        if file.binary:
            kind, data = file.binary
            return data if kind == b"literal" else _delta(before, data, path)
        try:
            return _text(before, file.blocks, path)
        except UsageError:
            codec = Codec.detect(before)
            if not codec.bom:
                raise
            return codec.wrap(_text(codec.unwrap(before), file.blocks, path))


def _clean(name: str) -> str:
    """The path, or a harmless one if no file system would take it."""
    raw = name.encode(errors="surrogateescape")
    fit = b"\0" not in raw and len(raw) < 1024 and all(len(x) < 256 for x in raw.split(b"/"))
    return posixpath.normpath(name) if fit else "/"


def _text(data: bytes, blocks: list[Block], path: str) -> bytes:
    if not blocks:
        return data
    lines = split_lines(data)
    result: list[bytes] = []
    at = 0
    for block in blocks:
        wanted = [line for sign, line in block.lines if sign != b"+"]
        # Context above and none below says that the hunk ends the file.
        signs = [sign for sign, _ in block.lines]
        near = len(lines) if signs[:1] == [b" "] and signs[-1] != b" " else block.start
        start, exact = _find(lines, wanted, near, at, bytes), True
        if start is None:
            start, exact = _find(lines, wanted, near, at, bare), False
        if start is None:
            raise _misfit(path, f"the hunk at line {block.line} of the patch does not match it")
        result += lines[at:start]
        at = start
        eol = ending(lines[start : start + len(wanted)] + lines[max(start - 1, 0) : start])
        for sign, line in block.lines:
            if sign == b" ":
                result.append(lines[at])
            elif sign == b"+":
                result.append(line if exact or bare(line) == line else bare(line) + eol)
            at += sign != b"+"
    return join(result + lines[at:])


def _find(
    lines: Lines, wanted: Lines, near: int, first: int, key: Callable[[bytes], bytes]
) -> int | None:
    """Where these lines are, as close to `near` as can be and not before `first`."""
    last = len(lines) - len(wanted)
    if not wanted:
        return near if first <= near <= last else None
    goal = [key(line) for line in wanted]
    near = min(max(near, first), last)
    for distance in range(max(near - first, last - near) + 1):
        for start in (near + distance, near - distance):
            if first <= start <= last and all(
                key(lines[start + n]) == line for n, line in enumerate(goal)
            ):
                return start
    return None


def _delta(source: bytes, delta: bytes, path: str) -> bytes:
    """Git's binary delta: two sizes, then orders to copy from the source or to insert."""
    stream, sizes, result = iter(delta), [], bytearray()
    try:
        for _ in range(2):
            size = shift = 0
            while (byte := next(stream)) & 0x80 and shift < 64:
                size, shift = size | (byte & 0x7F) << shift, shift + 7
            sizes.append(size | byte << shift)
        for order in stream:
            if order & 0x80:
                parts = bytes([next(stream) if order >> bit & 1 else 0 for bit in range(7)])
                start, count = (int.from_bytes(x, "little") for x in (parts[:4], parts[4:]))
                result += source[start : start + (count or 0x10000)]
            else:
                result += bytes([next(stream) for _ in range(order)])
            if len(result) > LARGE:
                break
    except StopIteration:
        sizes.clear()
    if sizes != [len(source), len(result)]:
        raise _misfit(path, "its binary data is damaged")
    return bytes(result)


def _misfit(path: str, why: str) -> UsageError:
    shown = path if path.isprintable() else repr(path)
    return UsageError(
        f"The patch does not apply to {shown}: {why}. Make it again from today's files."
    )
