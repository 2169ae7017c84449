"""Renaming, linking and removing in a `clone` cell, where Landlock's own answer would be wrong.

It would be too kind where a read-only path lies inside a writable one: such a path has no write
bits, but its name lies in a writable folder. And version 1 is too strict: it refuses every rename
and link from one folder to another, whatever the rules say. That binds the broker too, so it keeps
one thread that Landlock does not hold. That thread follows no path of the caller's. It is given two
folders that were opened under Landlock and found writable, and a name in each.
"""

from __future__ import annotations

import _thread
import errno
import os
from collections.abc import Collection

from shepherd_ls.runtime.jail.launcher.broker import files
from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.broker.files import HERE, NO_FOLLOW, own
from shepherd_ls.runtime.jail.launcher.own_thread import OwnThread
from shepherd_ls.runtime.jail.launcher.rights import Rights

_MOVES = ("rename", "renameat", "renameat2", "link", "linkat")
_REMOVALS = ("unlink", "rmdir", "unlinkat")
_REMOVE_FOLDER, _FOLLOW, _WHITEOUT = 0x200, 0x400, 4


class _Entry:
    """A name, and the folder in which the caller means it."""

    def __init__(self, call: Call, start: int, address: int) -> None:
        if not (path := call.text(address)):
            raise refusal(errno.ENOENT)
        bare = path.rstrip(b"/")
        above, slash, self.bare = bare.rpartition(b"/")
        self.name = self.bare + path[len(bare) :]
        self.folder = files.resolve(call, start, above + slash or b".")
        self.place = f"{os.readlink(own(self.folder))}/{os.fsdecode(self.bare)}"


class Names:
    def __init__(self, rights: Rights, shared: Collection[str], *, moves: bool) -> None:
        """Make it before Landlock is entered. `moves`: Landlock will refuse them all."""
        self._rights, self._shared = rights, shared
        self._outside = OwnThread() if moves else None
        self._turn = _thread.allocate_lock()
        self.calls = (*_MOVES, *_REMOVALS) if rights.guarded else _MOVES if moves else ()
        """Those that the filter has to hand over."""

    def change(self, call: Call) -> bool:
        """Returns False if the call is to go on, for Landlock to judge."""
        args = call.args
        if "at" not in call.name:
            args = [HERE, args[0], _REMOVE_FOLDER if call.name == "rmdir" else 0]
            if call.name in _MOVES:
                args[2:] = [HERE, call.args[1], 0]
        if call.name in _REMOVALS:
            entry = _Entry(call, args[0], args[1])
            self._check(entry)
            files.make_call("unlinkat", entry.folder, entry.name, signed(args[2]))
            return True
        target = _Entry(call, args[2], args[3])
        flags = 0 if call.name == "renameat" else signed(args[4])
        if call.name.startswith("rename"):
            return self._rename(_Entry(call, args[0], args[1]), target, flags)
        follow = 0 if flags & _FOLLOW else NO_FOLLOW
        return self._link(files.resolve(call, args[0], call.text(args[1]), flags | follow), target)

    def _rename(self, source: _Entry, target: _Entry, flags: int) -> bool:
        crosses = self._crosses(source.place, target.place) and not flags & _WHITEOUT
        if not (crosses or self._rights.guarded):
            return False
        self._check(target)
        self._check(source)
        self._make(
            crosses, "renameat2", source.folder, source.name, target.folder, target.name, flags
        )
        return True

    def _link(self, source: int, target: _Entry) -> bool:
        place = os.readlink(own(source))
        crosses = self._crosses(place, target.place)
        if not (crosses or self._rights.guarded):
            return False
        self._check(target)
        if not self._may_change(place):
            raise refusal(errno.EXDEV)  # As Landlock says, and tools then copy.
        path = own(source).encode()
        self._make(crosses, "linkat", HERE, path, target.folder, target.name, _FOLLOW)
        return True

    def _crosses(self, source: str, target: str) -> bool:
        """Whether this is a move that the grants allow and Landlock does not."""
        return (
            self._outside is not None
            and os.path.dirname(source) != os.path.dirname(target)
            and all(self._rights.allows(os.path.dirname(each)) for each in (source, target))
        )

    def _may_change(self, place: str) -> bool:
        """A named semaphore is made in a shared folder, by a link and an unlink."""
        return self._rights.allows(place) or os.path.dirname(place) in self._shared

    def _check(self, entry: _Entry) -> None:
        if not entry.bare or not self._may_change(entry.place) or self._rights.pins(entry.place):
            os.lstat(entry.bare, dir_fd=entry.folder)  # `rm -f` expects to hear that it is absent.
            raise refusal()

    def _make(self, crosses: bool, name: str, *args: int | bytes) -> None:
        if crosses and self._outside:
            with self._turn:  # Each of a cell's two filters has a thread that comes here.
                self._outside.run(lambda: files.make_call(name, *args))
        else:
            files.make_call(name, *args)
