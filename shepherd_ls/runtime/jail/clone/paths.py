"""Translating between the user's paths and those of a work folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping

from shepherd_ls.runtime.store import digest

# Where an absolute path can begin: not in `src/tmp` or `"$X"/tmp`, but in `-I/tmp` or `${X:-/tmp}`.
_START = (
    rb"""(?:(?<![\w./~})\]*\x80-\xff-])(?<![\w})]["'])"""
    rb"|(?<=file://)|(?<=:-)|(?<=(?<!\S)-[A-Za-z])|(?<=\\[nt]))"
)
_END = rb"(?![\w\x80-\xff-]|\.\w)"


class Spelling:
    """Each direction is one pass in which the longest path wins, so neither feeds on itself."""

    def __init__(self, inner: Mapping[str, str], outer: Mapping[str, str]) -> None:
        self._inner = _encoded(inner)
        self._outer = _encoded(outer)
        self._inward = re.compile(b"(?=/)" + _START + _any_of(self._inner) + _END)
        self._outward = re.compile(_any_of(self._outer))
        self.key = digest(repr(sorted(self._inner.items())).encode())

    def inward(self, text: bytes) -> bytes:
        return self._inward.sub(lambda match: self._inner[match[0]], text)

    def outward(self, text: bytes) -> bytes:
        return self._outward.sub(lambda match: self._outer[match[0]], text)


def _encoded(paths: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(old): os.fsencode(new) for old, new in paths.items()}


def _any_of(paths: Iterable[bytes]) -> bytes:
    return b"(?:%s)" % b"|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
