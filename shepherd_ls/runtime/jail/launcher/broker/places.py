"""Where in the work folder a path of the user's leads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress


class Places:
    """The deepest place that holds a path decides. One that leads to itself stays put."""

    def __init__(self, places: Mapping[str, str]) -> None:
        self._places = {os.fsencode(old): os.fsencode(new) for old, new in places.items()}
        self._roots = tuple(old for old, new in self._places.items() if old != new)
        self._staying = tuple(
            place + b"/"
            for place in self._places
            if place.startswith(self._roots)
            and not any((root + b"/").startswith(place + b"/") for root in self._roots)
        )
        """The places inside those that stay put, with all that they hold."""
        self._ways = {way for place in self._places for way in _above(place)}
        # `mkdir -p` enters one folder at a time, so it reaches a place by its last name alone.
        self._doors: dict[bytes, dict[bytes, bytes]] = {}
        for old, new in self._places.items():
            folder, name = os.path.split(old)
            for holder in map(os.path.realpath, {folder, self._moved(folder)}):
                if os.path.join(holder, name) != new:
                    self._doors.setdefault(name, {})[holder] = new

    def concerns(self, start: bytes) -> bool:
        """A quick test, on the start of a path. Most paths fail it."""
        if start.startswith(self._roots):
            return not start.startswith(self._staying)
        return start in self._doors

    @property
    def pattern(self) -> bytes:
        """The same test as a regular expression, for a path that ends in a NUL."""
        starts = (*self._roots, *(name + b"\0" for name in self._doors))
        staying = b"".join(b"(?!%s)" % re.escape(place) for place in self._staying)
        return staying + b"(?:%s)" % b"|".join(map(re.escape, starts))

    def find(self, path: bytes, pid: int, *, probing: bool) -> bytes:
        """`probing`: the caller only asks whether it is a link, as `realpath` does of each step."""
        if doors := self._doors.get(path):
            return doors.get(os.readlink(b"/proc/%d/cwd" % pid), path)
        bare = path.rstrip(b"/")
        if bare in self._ways and (probing or bare not in self._places):
            return path
        moved = self._moved(path)
        if probing and moved != path:
            with suppress(OSError):  # A cache's link to the user's own file would lead to itself.
                return path if os.readlink(moved) == bare else moved
        return moved

    def _moved(self, path: bytes) -> bytes:
        place = path
        while place and place not in self._places:
            place = place.rpartition(b"/")[0]
        if not place or self._places[place] == place:
            return path
        if b"/.." in path and not (os.path.normpath(path) + b"/").startswith(place + b"/"):
            return self._moved(os.path.normpath(path))  # Its neighbours did not move with it.
        return self._places[place] + path[len(place) :]


def _above(path: bytes) -> Iterable[bytes]:
    while path := path.rpartition(b"/")[0]:
        yield path
