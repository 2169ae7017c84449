"""Sending on the calls whose paths need no redirecting, which are nearly all of them.

A build makes thousands, and each waits for its turn here. So this loop enters no other Python
function, and looks at nothing but a call's number and the start of its path.
"""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Mapping
from fcntl import ioctl

from shepherd_ls.runtime.jail.launcher.broker.call import NOTICE_SIZE, RECEIVE, SEND, Call
from shepherd_ls.runtime.jail.launcher.kernel import seccomp

_HEAD = struct.Struct("QI4xi12xQQ")
"""Of a notice: its id, the caller, the call's number, and its first two arguments."""
_SPAN = struct.Struct("QQ")
_ID = struct.Struct("Q")


class Sieve:
    def __init__(
        self, listener: int, calls: Mapping[str, int], matters: re.Pattern[bytes], size: int
    ) -> None:
        """`calls` have one path, at the index given. They go on unless its start `matters`."""
        self._listener, self._matters, self._size = listener, matters.match, size
        self._calls = {seccomp.NUMBERS[n]: at for n, at in calls.items() if n in seccomp.NUMBERS}
        self._path = bytearray(size)
        self._ours = _SPAN.pack(ctypes.addressof(ctypes.c_char.from_buffer(self._path)), size)
        self._read = ctypes.PyDLL(None).process_vm_readv
        self._proceed = bytearray(struct.pack("QqiI", 0, 0, 0, 1))

    def receive(self) -> Call:
        """The next call that needs more. Raises if a caller was interrupted."""
        listener, path, proceed = self._listener, self._path, self._proceed
        while True:
            ioctl(listener, RECEIVE, notice := bytearray(NOTICE_SIZE))
            key, pid, number, first, second = _HEAD.unpack_from(notice)
            if (index := self._calls.get(number)) is None:
                return Call(listener, notice)
            theirs = _SPAN.pack(second if index else first, self._size)
            if self._matters(path, 0, self._read(pid, self._ours, 1, theirs, 1, None)):
                return Call(listener, notice)
            _ID.pack_into(proceed, 0, key)
            ioctl(listener, SEND, proceed)
