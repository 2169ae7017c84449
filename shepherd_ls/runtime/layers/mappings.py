"""The files that the user's processes have mapped for writing, which no event tells of."""

from __future__ import annotations

import os
import re
from contextlib import suppress

_SHARED = re.compile(rb"(?m)^\S+ r?-?w.s \S+ \S+ \d+ +(/.*)$")


class Mappings:
    def __init__(self) -> None:
        self._known: dict[str, tuple[bytes, list[str]]] = {}

    def folders(self) -> set[str]:
        """Those that hold such a file. A browser's list is long, so it is read only after a run."""
        known, self._known = self._known, {}
        for pid in filter(str.isdecimal, os.listdir("/proc")):
            with suppress(OSError):  # It has ended, or is another user's.
                # Mapping a file, and the first write to it, both change the counts in this line.
                counts = _read(f"/proc/{pid}/stat")
                if not (found := known.get(pid)) or found[0] != counts:
                    self._known[pid] = counts, []
                    found = counts, _folders(_read(f"/proc/{pid}/maps"))
                self._known[pid] = found
        return {folder for _, folders in self._known.values() for folder in folders}


def _read(path: str) -> bytes:
    with open(path, "rb", 0) as file:
        return file.readall()


def _folders(maps: bytes) -> list[str]:
    paths = _SHARED.findall(maps) if b"w-s " in maps or b"wxs " in maps else ()
    return [os.path.dirname(os.fsdecode(path.replace(b"\\012", b"\n"))) for path in paths]
