"""Translating between the user's paths and those of a work folder."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping

from shepherd_ls.runtime.store import digest

MARK = b"<copy>"
# Where an absolute path can begin: not in `src/tmp` or `"$X"/tmp`, but in `-I/tmp` or `${X:-/tmp}`.
_START = (
    rb"""(?:(?<![\w./~})\]*\x80-\xff-])(?<![\w})]["'])"""
    rb"|(?<=://)|(?<=:///)|(?<=:-)|(?<=(?<![^\s\x00\x22'=])-[A-Za-z])|(?<=\\[nt]))"
)
_END = rb"(?![\w\x80-\xff-]|\.\w)"
_REST = re.compile(rb"(?:/+[\w.@+\x80-\xff-]*[\w\x80-\xff])*")
"""The names that follow a place, as far as prose and code let one tell."""


class Spelling:
    """Each direction is one pass in which the longest path wins, so neither feeds on itself."""

    def __init__(self, inner: Mapping[str, str], outer: Mapping[str, str]) -> None:
        self.places = dict(inner)
        """The user's folders as the jail knows them. Some are the same there."""
        self._inner = _encoded(inner)
        self._outer = _encoded(outer)
        self._moved = [old for old, new in self._inner.items() if old != new]
        self._inward = re.compile(b"(?=/)" + _START + _any_of(self._inner) + _END)
        self._outward = re.compile(_any_of(self._outer))
        self.key = digest(repr(sorted(self._inner.items())).encode())

    def inward(self, text: bytes, left: Collection[int] = ()) -> bytes:
        """A path that starts at one of the offsets in `left` stays as it is."""
        return self._inward.sub(lambda m: m[0] if m.start() in left else self._inner[m[0]], text)

    def outward(self, text: bytes) -> bytes:
        return self._outward.sub(lambda match: self._outer[match[0]], text)

    def mentions(self, text: bytes) -> dict[int, bytes]:
        """The user's paths in a text that are others in the jail, by their offsets."""
        if not any(place in text for place in self._moved):
            return {}
        matches = self._inward.finditer(text)
        return {m.start(): _whole(m) for m in matches if self._inner[m[0]] != m[0]}

    def offsets(self, text: bytes, place: bytes) -> set[int]:
        """Where a text names something in this place, and not in one that lies inside it."""
        return {match.start() for match in self._inward.finditer(text) if match[0] == place}

    def mark_lookalikes(self, output: bytes, typed: Collection[bytes]) -> bytes:
        """Mark each path of the work folder that `outward` would make look like another here.

        An error that compares the two would else say that a path differs from itself. `typed`
        paths are text that the command itself gave, and are no such rivals.
        """
        if not (copies := {m.start(): _whole(m) for m in self._outward.finditer(output)}):
            return output
        rivals = set(self.mentions(output).values()).difference(typed)
        marked = set()
        first_in_line: dict[tuple[int, bytes], tuple[int, bytes]] = {}
        line = at = 0
        for start, path in copies.items():
            shown = self.outward(path)
            if shown in rivals or os.path.dirname(shown) in rivals:
                marked.add(start)
            line, at = line + output.count(b"\n", at, start), start
            first, other = first_in_line.setdefault((line, shown), (start, path))
            if other != path:  # One goes through the work folder's short link.
                marked.add(start if len(path) > len(other) else first)
        return self._outward.sub(lambda m: MARK + m[0] if m.start() in marked else m[0], output)

    def unfinished(self, output: bytes) -> int:
        """The length of what may be the start of a work folder's path, at the end of the output."""
        tail = output[-max(map(len, self._outer)) :]
        ends = (tail[match.start() :] for match in re.finditer(b"/", tail))
        return next((len(e) for e in ends if any(path.startswith(e) for path in self._outer)), 0)


def _whole(place: re.Match[bytes]) -> bytes:
    rest = _REST.match(place.string, place.end())
    return place[0] + (rest[0] if rest else b"")


def _encoded(paths: Mapping[str, str]) -> dict[bytes, bytes]:
    return {os.fsencode(old): os.fsencode(new) for old, new in paths.items()}


def _any_of(paths: Iterable[bytes]) -> bytes:
    return b"(?:%s)" % b"|".join(map(re.escape, sorted(paths, key=len, reverse=True)))
