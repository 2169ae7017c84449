"""Changing the arguments of one system call of another thread.

The thread is traced for that call only. It is stopped on its way in, the new arguments are laid
below its stack pointer, and on its way out its registers and stack are put back as they were.
The smallest stacks, those of Go, are sure to have room there only for a path of some 400 bytes.
"""

from __future__ import annotations

import ctypes
import os
import signal
import struct
from collections.abc import Mapping

from shepherd_ls.runtime.jail.launcher.kernel import linux, memory, seccomp

Argument = int | bytes | list[int | bytes]
"""A number, the data to point to, or an array of pointers."""

RESTART = 513
"""ERESTARTNOINTR: the kernel makes a call that fails so again, after the tracer has had its say."""

# For each processor: its count of registers, and those of the arguments, result and stack pointer.
_LAYOUTS = {
    "x86_64": (27, (14, 13, 12, 7, 9, 8), 10, 19),
    "aarch64": (34, (0, 1, 2, 3, 4, 5), 0, 31),
}
SUPPORTED = os.uname().machine in _LAYOUTS
_COUNT, _ARGUMENTS, _RESULT, _STACK = _LAYOUTS.get(os.uname().machine, _LAYOUTS["x86_64"])
_RED_ZONE = 128
_PEEK, _DETACH, _NEXT_CALL = 2, 17, 24
_GET_REGISTERS, _SET_REGISTERS, _SEIZE, _INTERRUPT = 0x4204, 0x4205, 0x4206, 0x4207
_MARK_CALLS, _STOP_AT_EXEC = 0x1, 0x10
_AT_CALL, _INTERRUPTED = signal.SIGTRAP | 0x80, signal.SIGTRAP | 128 << 8
_OWN_TRACEES = 0x60000000  # __WALL and __WNOTHREAD.


class Tracee:
    """Only the thread that makes this may use it. When that thread ends, the tracee is free."""

    def __init__(self, tid: int) -> None:
        """From here on, the tracee takes no signal without stopping first."""
        self._tid = tid
        self._signal = 0
        self._request(_SEIZE, 0, _MARK_CALLS | _STOP_AT_EXEC)

    def interrupt(self) -> None:
        """The tracee stops as soon as its present call returns."""
        self._request(_INTERRUPT)

    def abandon(self) -> None:
        """Only a stopped thread can be released."""
        self.interrupt()
        self._wait()
        self.release()

    def wait_for_restart(self) -> bool:
        """False if a signal came first. The call is then made again after its handler."""
        return self._wait() == _INTERRUPTED and self._step()

    def call_with(self, arguments: Mapping[int, Argument]) -> None:
        before = self._registers()
        registers, data = list(before), bytearray()
        top = before[_STACK] - _RED_ZONE & ~15
        for index, argument in arguments.items():
            registers[_ARGUMENTS[index]] = _push(data, top, argument)
        bottom = top - len(data)
        word = ctypes.c_long()
        try:
            self._request(_PEEK, bottom, ctypes.addressof(word))  # Only this makes a stack grow.
            covered = memory.read(self._tid, bottom, len(data))
            memory.write(self._tid, bottom, bytes(data))
        except OSError:  # With no room on its stack, the call goes ahead as it is.
            self._step()
            return
        self._registers(registers)
        if self._step():  # Else it is another program by now.
            before[_RESULT] = self._registers()[_RESULT]
            self._registers(before)
            memory.write(self._tid, bottom, covered)

    def release(self) -> None:
        self._request(_DETACH, 0, self._signal)

    def _step(self) -> bool:
        self._request(_NEXT_CALL)
        return self._wait() == _AT_CALL

    def _wait(self) -> int:
        self._tid, status = os.waitpid(-1, _OWN_TRACEES)  # An exec may change its id.
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError
        if (cause := status >> 8) < 0x80:
            self._signal = cause
        return cause

    def _registers(self, values: list[int] | None = None) -> list[int]:
        array = (ctypes.c_uint64 * _COUNT)(*values or ())
        place = ctypes.create_string_buffer(struct.pack("QQ", ctypes.addressof(array), 8 * _COUNT))
        self._request(_SET_REGISTERS if values else _GET_REGISTERS, 1, ctypes.addressof(place))
        return list(array)

    def _request(self, request: int, address: int = 0, data: int = 0) -> None:
        linux.syscall("ptrace", seccomp.NUMBERS["ptrace"], request, self._tid, address, data)


def _push(stack: bytearray, top: int, argument: Argument) -> int:
    """Add to data that ends at `top`. Returns the value for the argument's register."""
    if isinstance(argument, int):
        return argument
    if isinstance(argument, list):
        argument = b"".join(struct.pack("Q", _push(stack, top, each)) for each in argument)
    stack[:0] = argument + bytes(8 + -len(argument) % 8)
    return top - len(stack)
