"""Keeping a cell's processes within the memory that its run may use.

The kernel's own limits do not serve. A control group is not an ordinary user's to make, and
RLIMIT_AS and RLIMIT_DATA count what is only reserved, which for Node, Go, the JVM or a sanitizer
may be terabytes. So the cell's init sums what its processes really hold, and ends the largest
when that is too much. It looks more often the nearer they are to the limit.
"""

from __future__ import annotations

import ctypes
import os
import signal
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import processes

_FASTEST = 8e9
"""Bytes a second that processes are taken to be able to fill."""
_SOONEST, _LATEST = 0.1, 1.0
_OOM_SCORE = 500


def yield_to_others() -> None:
    """Should the whole machine run out, the kernel is to pick our children before the editor."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "r+b", 0) as score:
        if int(score.read()) < _OOM_SCORE:
            os.pwrite(score.fileno(), b"%d" % _OOM_SCORE, 0)


class MemoryGuard:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._was_over = False
        self._plan_next(0)

    def enforce(self) -> int:
        """Look, if that is due. Returns how many processes it ended."""
        if time.monotonic() < self._due:
            return 0
        pids, files = list(processes.descendants()), _in_memory_files()
        held = _held(pids, _resident, files)
        if sum(held.values()) > self._limit:  # Only then is it worth a walk of their page tables.
            held = _held(pids, _proportional, files)
        total, ended = sum(held.values()), 0
        self._plan_next(total)
        # One look proves nothing: between vfork and exec, a child shows all its parent's memory.
        is_sure, self._was_over = self._was_over, total > self._limit
        for pid in sorted(pids, key=held.__getitem__, reverse=True) if is_sure else ():
            if total > self._limit:
                processes.send([pid], signal.SIGKILL)
                total, ended, self._was_over = total - held[pid], ended + 1, False
        return ended

    def _plan_next(self, total: int) -> None:
        room = min(self._limit - total, _FASTEST * _LATEST)
        self._due = time.monotonic() + max(room / _FASTEST, _SOONEST)


def _held(pids: list[int], measure: Callable[[int], tuple[int, int]], files: int) -> dict[int, int]:
    """The bytes of each process. Under 0 are those of files in memory that no process maps."""
    sizes = {pid: measure(pid) for pid in pids}
    unmapped = max(0, files - sum(shared for _, shared in sizes.values()))
    return {0: unmapped} | {pid: own + shared for pid, (own, shared) in sizes.items()}


def _resident(pid: int) -> tuple[int, int]:
    """Private and shared memory. Mapped files are left out, since the kernel can drop those."""
    if sys.platform == "darwin":
        return _footprint(pid), 0
    sizes = _sizes(f"/proc/{pid}/status")
    return sizes.get(b"RssAnon", 0) + sizes.get(b"VmSwap", 0), sizes.get(b"RssShmem", 0)


def _proportional(pid: int) -> tuple[int, int]:
    """The same, with each page divided among the forks that share it, where the kernel says."""
    sizes = _sizes(f"/proc/{pid}/smaps_rollup")
    if b"Pss_Anon" not in sizes:
        return _resident(pid)
    return sizes[b"Pss_Anon"] + sizes.get(b"SwapPss", 0), sizes.get(b"Pss_Shmem", 0)


def _sizes(path: str) -> dict[bytes, int]:
    with suppress(OSError), open(path, "rb") as file:
        rows = (line.split() for line in file if line.endswith(b" kB\n"))
        return {row[0][:-1]: int(row[1]) << 10 for row in rows if row[0] != b"Name:"}
    return {}


def _in_memory_files() -> int:
    """Only a cell with namespaces has a /dev/shm of its own."""
    if os.getpid() != 1:
        return 0
    status = os.statvfs("/dev/shm")
    return (status.f_blocks - status.f_bfree) * status.f_frsize


def _footprint(pid: int) -> int:
    """`ri_phys_footprint` of `rusage_info_v0`, which follows a UUID and seven other counts."""
    info = ctypes.create_string_buffer(96)
    failed = ctypes.CDLL(None).proc_pid_rusage(pid, 0, info)
    return 0 if failed else int(struct.unpack_from("Q", info, 72)[0])
