"""The names in a Git index: versions 2 to 4, whole, split or sparse, by SHA-1 or SHA-256.

The format is described in Git's `gitformat-index`. Only names are read, never an object.
"""

from __future__ import annotations

import hashlib
import os
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from shepherd_ls.runtime.layers.snapshot import Doubt, parents

_EXTENDED = 0x40
_STAT_BYTES = 40
_last: dict[tuple[bytes, bool], Index] = {}
"""The index that was read last, by its bytes: a freeze and every step after it ask the same one."""


class Index:
    def __init__(self, names: Iterable[bytes] | None, *, fold_case: bool = False) -> None:
        """`names` is None for an index that cannot be read."""
        self._readable = names is not None
        self._fold_case = fold_case
        self._names = sorted(map(bytes.lower, names or ()) if fold_case else names or ())

    @staticmethod
    def load(read: Callable[[str], bytes | None], *, fold_case: bool) -> Index:
        """`read` gives a file of the Git folder, or None if it cannot."""
        data = read("index") or b""
        if (known := _last.get((data, fold_case))) is not None:
            return known
        for algorithm in ("sha1", "sha256"):
            with suppress(ValueError, IndexError, struct.error):
                index = Index(_names(data, algorithm, read), fold_case=fold_case)
                _last.clear()
                _last[data, fold_case] = index
                return index
        return Index(None)

    def tracks(self, path: str) -> bool | Doubt:
        """Whether it holds this file or one below this folder."""
        if not self._readable:
            return "unreadable"
        name = self._encode(path)
        if self._first_from(name) == name:
            return True
        # A sparse index has one entry, ending in a slash, for each folder that it leaves out.
        for folder in (*parents(path), path):
            if self._first_from(entry := self._encode(folder) + b"/") == entry:
                return "sparse"
        return self._first_from(name + b"/").startswith(name + b"/")

    def _encode(self, path: str) -> bytes:
        return os.fsencode(path).lower() if self._fold_case else os.fsencode(path)

    def _first_from(self, name: bytes) -> bytes:
        place = bisect_left(self._names, name)
        return self._names[place] if place < len(self._names) else b""


def _names(data: bytes, algorithm: str, read: Callable[[str], bytes | None]) -> list[bytes]:
    size = hashlib.new(algorithm).digest_size
    names, extensions = _parse(data, algorithm)
    link = extensions.get(b"link", b"")
    if not any(link[:size]):
        return names
    # A split index lists what was added to a shared one; an entry that it replaces has no name.
    shared, _ = _parse(read(f"sharedindex.{link[:size].hex()}") or b"", algorithm)
    deleted = set(_set_bits(link[size:], len(shared))) if link[size:] else set()
    return [*filter(None, names), *(name for n, name in enumerate(shared) if n not in deleted)]


def _parse(data: bytes, algorithm: str) -> tuple[list[bytes], dict[bytes, bytes]]:
    """The entries' names and the extensions. Raises unless every byte is accounted for."""
    checksum = hashlib.new(algorithm)
    end = len(data) - checksum.digest_size
    checksum.update(memoryview(data)[:end])
    signature, version, count = struct.unpack_from(">4sII", data)
    is_whole = data[end:] == checksum.digest() or not any(data[end:])  # Zeros: `index.skipHash`.
    if signature != b"DIRC" or version not in (2, 3, 4) or not is_whole:
        raise ValueError
    flags = _STAT_BYTES + checksum.digest_size
    names, name, at = [], b"", 12
    for _ in range(count):
        start = at + flags + (4 if data[at + flags] & _EXTENDED else 2)
        if version == 4:  # Each name says how much of the last one to drop, and what to add.
            dropped, start = _varint(data, start)
            at = data.index(0, start) + 1
            name = name[: len(name) - dropped] + data[start : at - 1]
        else:
            stop = data.index(0, start)
            name, at = data[start:stop], at + ((stop - at + 8) & ~7)
        names.append(name)
    extensions = {}
    while at < end:
        kind, length = struct.unpack_from(">4sI", data, at)
        if not (kind[:1].isupper() or kind in (b"link", b"sdir")):  # Only capitals are optional.
            raise ValueError
        extensions[kind], at = data[at + 8 : at + 8 + length], at + 8 + length
    if at != end:
        raise ValueError
    return names, extensions


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """A number of varying length, and where it ends."""
    value = -1
    for at in range(start, start + 10):
        value = (value + 1) << 7 | data[at] & 0x7F
        if data[at] < 0x80:
            return value, at + 1
    raise ValueError


def _set_bits(bitmap: bytes, limit: int) -> Iterator[int]:
    """Where the ones are in an EWAH bitmap: runs of like words, each followed by literal ones."""
    (count,) = struct.unpack_from(">I", bitmap, 4)
    words, place = iter(struct.unpack_from(f">{count}Q", bitmap, 8)), 0
    for marker in words:
        run = 64 * (marker >> 1 & 0xFFFFFFFF)
        if marker & 1:
            yield from range(place, min(place + run, limit))
        place += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (place + bit for bit in range(64) if word >> bit & 1)
            place += 64
