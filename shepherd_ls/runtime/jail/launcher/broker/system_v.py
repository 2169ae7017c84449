"""System V shared memory, semaphores and queues that belong to one cell.

With no IPC namespace, keys and ids are the host's. So the broker makes each object without a key,
remembers the key itself, and lets a call go on only if its id, which is in a register, is one of
those. It removes what is left when the cell ends.
"""

from __future__ import annotations

import errno
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.kernel import linux, seccomp

CALLS = (
    *("shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl"),
    *("msgget", "msgsnd", "msgrcv", "msgctl"),
)
_PRIVATE, _CREATE, _EXCLUSIVE = 0, 0o1000, 0o2000
_REMOVE, _STAT = 0, 2
# The other commands give an object away, or take an index into the host's table for an id.
_COMMANDS = {"shm": {_STAT}, "msg": {_STAT}, "sem": {_STAT, *range(11, 18)}}
_MOST = 128
"""The host has some thousands for all its programs."""


class SystemV:
    def __init__(self) -> None:
        self._keys: dict[tuple[str, int], int] = {}
        """The key of each object, by its kind and id."""

    def answer(self, call: Call) -> int | None:
        """The call's result, or None if it may go on in the kernel."""
        kind, action, first = call.name[:3], call.name[3:], signed(call.args[0])
        if action == "get":
            return self._get(kind, first, call.args[1 : 2 if kind == "msg" else 3])
        if (kind, first) not in self._keys:
            raise refusal(errno.EINVAL)
        if action == "ctl":
            command = signed(call.args[2 if kind == "sem" else 1])
            if command == _REMOVE:
                return self._remove(kind, first)
            if command not in _COMMANDS[kind]:
                raise refusal(errno.EPERM)
        return None

    def remove_all(self) -> None:
        for kind, number in list(self._keys):
            with suppress(OSError):
                self._remove(kind, number)

    def _get(self, kind: str, key: int, arguments: list[int]) -> int:
        *size, flags = arguments
        for (its_kind, number), its_key in self._keys.items():
            if key != _PRIVATE and (its_kind, its_key) == (kind, key):
                if flags & _CREATE and flags & _EXCLUSIVE:
                    raise refusal(errno.EEXIST)
                return number
        if key != _PRIVATE and not flags & _CREATE:
            raise refusal(errno.ENOENT)
        if len(self._keys) >= _MOST:
            raise refusal(errno.ENOSPC)
        number = _call(f"{kind}get", _PRIVATE, *size, _CREATE | 0o600)
        self._keys[kind, number] = key
        return number

    def _remove(self, kind: str, number: int) -> int:
        del self._keys[kind, number]
        return _call(f"{kind}ctl", number, _REMOVE, _REMOVE, 0)  # `semctl` has it third.


def _call(name: str, *args: int) -> int:
    return linux.syscall(name, seccomp.NUMBERS[name], *args)
