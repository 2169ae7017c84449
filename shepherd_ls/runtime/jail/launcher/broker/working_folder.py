"""Telling a compiler that it works in the user's folder.

Some compilers key their caches by the working folder, and would start over in a work folder. When
one of those asks where it is, the broker gives the user's path, which it then redirects like any
other. A program that was handed a work folder's path is told the truth, or the two would not match.
"""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Callable, Iterable

from shepherd_ls.runtime.jail.launcher.broker.call import Call


class WorkingFolder:
    def __init__(self, top: str, programs: Iterable[str]) -> None:
        """`top` stands for `/`."""
        self._top = os.fsencode(top)
        self._programs = set(map(os.fsencode, programs))

    @property
    def pattern(self) -> bytes:
        """Matches the start of each path that could be such a question."""
        return re.escape(self._top) if self._programs else b"(?!)"

    def answers(self, call: Call, glance: Callable[[int, int], bytes]) -> bool:
        """Returns whether the call was such a question. `glance` reads a path in its caller."""
        if not self._programs:
            return False
        if call.name == "getcwd":
            if (path := self._users_path(call.pid)) and len(path) < call.args[1]:
                call.write(call.args[0], path + b"\0")
                call.answer(len(path) + 1)
                return True
        elif call.name == "newfstatat":
            # A program may trust $PWD if that leads to its folder. If not, it asks `getcwd`.
            path = glance(call.pid, call.args[1])
            if (
                path.startswith(self._top)
                and path == _folder(call.pid)
                and self._users_path(call.pid)
            ):
                call.answer(error=errno.ENOENT)
                return True
        return False

    def _users_path(self, pid: int) -> bytes | None:
        with open(f"/proc/{pid}/cmdline", "rb") as file:
            program, _, arguments = file.read().partition(b"\0")
        if os.path.basename(program) not in self._programs or self._top in arguments:
            return None
        folder = _folder(pid)
        return folder.removeprefix(self._top) if folder.startswith(self._top + b"/") else None


def _folder(pid: int) -> bytes:
    return os.readlink(b"/proc/%d/cwd" % pid)
