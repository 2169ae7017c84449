"""The `clone` backend's cell on macOS: Seatbelt, and processes without /proc."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct

from shepherd_ls.runtime.jail.launcher import wire

_SHORT_INFO, _SHORT_INFO_SIZE = 13, 64
# `struct proc_vnodepathinfo` has a status and a path for the working folder, then for the root.
_FOLDER_INFO, _VNODE_SIZE, _PATH_SIZE = 9, 152, 1024
_KERN, _PROCARGS2, _ARGUMENTS_SIZE = 1, 49, 1 << 20
_STATES = {4: "T", 5: "Z"}
_libc = ctypes.CDLL(None)
_sealed_in: set[int] = set()


def confine(host: socket.socket, plan: wire.Message) -> None:
    """What `sandbox-exec -p` does, without the exec, so that all commands share one sandbox."""
    failure = ctypes.c_char_p()
    enter = getattr(_libc, "sandbox_init", None)
    if not enter or enter(os.fsencode(plan["profile"]), ctypes.c_uint64(0), ctypes.byref(failure)):
        cause = os.fsdecode(failure.value or b"this system lacks it")
        raise OSError(errno.EPERM, f"Seatbelt: {' '.join(cause.split())}")
    if _in_reach(os.getppid()):
        raise OSError(errno.EPERM, "Seatbelt lets signals out")
    _sealed_in.add(os.getpid())


def status(pid: int) -> tuple[str, int]:
    """A process's state letter and parent."""
    info = ctypes.create_string_buffer(_SHORT_INFO_SIZE)
    if _libc.proc_pidinfo(pid, _SHORT_INFO, ctypes.c_uint64(0), info, len(info)) != len(info):
        return "X", 0
    _, parent, _, state = struct.unpack_from("4I", info)
    return _STATES.get(state, "R"), parent


def working_folder(pid: int) -> str:
    info = ctypes.create_string_buffer(2 * (_VNODE_SIZE + _PATH_SIZE))
    if _libc.proc_pidinfo(pid, _FOLDER_INFO, ctypes.c_uint64(0), info, len(info)) != len(info):
        return ""
    return os.fsdecode(info.raw[_VNODE_SIZE:].partition(b"\0")[0])


def arguments(pid: int) -> list[str]:
    name = (ctypes.c_int * 3)(_KERN, _PROCARGS2, pid)
    data, size = ctypes.create_string_buffer(_ARGUMENTS_SIZE), ctypes.c_size_t(_ARGUMENTS_SIZE)
    if _libc.sysctl(name, len(name), data, ctypes.byref(size), None, ctypes.c_size_t(0)):
        return []
    return parse_arguments(data.raw[: size.value])


def parse_arguments(data: bytes) -> list[str]:
    """The kernel gives their count, the program's path, padding, them, and the environment."""
    (count,) = struct.unpack_from("i", data)
    words = data[4:].partition(b"\0")[2].lstrip(b"\0").split(b"\0")
    return [os.fsdecode(word) for word in words[:count]]


def members() -> dict[int, int]:
    """The sandbox's other processes, with their parents. An orphan counts as our child.

    macOS hands orphans to launchd, so they are known by this: only they can be signalled.
    """
    if os.getpid() not in _sealed_in:  # Unconfined, that would be all of the user's processes.
        return {}
    pids = (ctypes.c_int * (_libc.proc_listallpids(None, 0) + 1024))()
    count = _libc.proc_listallpids(pids, ctypes.sizeof(pids))
    found = {pid: status(pid) for pid in pids[:count] if pid > 1 and _in_reach(pid)}
    return {
        pid: parent if parent in found else os.getpid()
        for pid, (state, parent) in found.items()
        if pid != os.getpid() and state not in "ZX"
    }


def clone_file(source: str, target: str) -> bool:
    no_follow = 1
    return bool(_libc.clonefile(os.fsencode(source), os.fsencode(target), no_follow) == 0)


def _in_reach(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
