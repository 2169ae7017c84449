"""What an image must hold and must not: the checks around a dump and a restore."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

_CONFINEMENT = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "NoNewPrivs", "Seccomp_filters")
# In CRIU's `core-*.img`: its header's length, and the numbers of two Protocol Buffers fields.
_HEADER, _THREAD_CORE, _SECCOMP_MODE = 12, 5, 11


class Unfit(Exception):
    """Why processes cannot be stored or brought back."""


def trees(parents: Mapping[int, int]) -> dict[int, list[int]]:
    """The members of each family below us, by its first. Parents are listed before children."""
    roots: dict[int, int] = {}
    found: dict[int, list[int]] = {}
    for pid, parent in parents.items():
        roots[pid] = roots.get(parent, pid)
        found.setdefault(roots[pid], []).append(pid)
    return found


def check_confined(pids: Iterable[int]) -> dict[int, list[int]]:
    """Each thread must be confined just as the calling one is. Returns each process's threads."""
    ours = _status("/proc/thread-self")
    threads: dict[int, list[int]] = {}
    for pid in pids:
        threads[pid] = []
        for name in os.listdir(f"/proc/{pid}/task"):
            theirs = _status(f"/proc/{pid}/task/{name}")
            if differing := [key for key in _CONFINEMENT if theirs.get(key) != ours.get(key)]:
                raise Unfit(f"Process {pid} differs from the jail in {', '.join(differing)}")
            if not theirs["State"].startswith("Z"):
                threads[pid].append(int(name))
    return threads


def streams(families: Mapping[int, list[int]], outer: Collection[int]) -> dict[int, list[int]]:
    """The pipes to the host that each family holds. CRIU would cut one between two families."""
    owners: dict[int, int] = {}
    found: dict[int, list[int]] = {}
    for root, members in families.items():
        pipes = {inode for pid in members for inode in _pipes(pid)}
        found[root] = sorted(inode for inode in pipes if inode in outer)
        for inode in pipes.difference(outer):
            if (other := owners.setdefault(inode, root)) != root:
                raise Unfit(f"A pipe joins processes {other} and {root}, whose shell has ended")
    return found


def memory(pids: Iterable[int]) -> int:
    """The bytes that no file holds."""
    keys = ("RssAnon", "RssShmem", "VmSwap")
    statuses = (_status(f"/proc/{pid}") for pid in pids)
    return 1024 * sum(int(each.get(key, "0").split()[0]) for each in statuses for key in keys)


def stored(folder: str) -> int:
    paths = (f"{at}/{name}" for at, _, names in os.walk(folder) for name in names)
    return sum(os.lstat(path).st_size for path in paths)


def check_size(size: int, room: int) -> None:
    if size > room:
        raise Unfit(
            f"Their image would take {size:,} bytes, and there is room for {room:,}. "
            "Raise `max_image_bytes` or `max_run_bytes`"
        )


def forget_seccomp(core: str) -> None:
    """A restored thread inherits the jail's filter, so CRIU must not look for one to load."""
    with open(core, "r+b") as file:
        data = file.read()
        try:
            for number, start, end in _fields(data, _HEADER, len(data)):
                if number == _THREAD_CORE:
                    for inner, at, _ in _fields(data, start, end):
                        if inner == _SECCOMP_MODE:
                            os.pwrite(file.fileno(), b"\0", at)
        except LookupError as error:
            raise Unfit("This CRIU writes images of an unknown format") from error


def _fields(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each field's number, and where its value begins and ends."""
    while at < end:
        key, start = _varint(data, at)
        value, at = _varint(data, start)
        if key & 7 == 2:
            start, at = at, at + value
        elif key & 7:
            at = start + {1: 8, 5: 4}[key & 7]
        yield key >> 3, start, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
        if data[at - 1] < 0x80:
            return value, at


def _status(folder: str) -> dict[str, str]:
    with open(f"{folder}/status", errors="replace", newline="\n") as file:
        return {key: value.strip() for key, _, value in (line.partition(":") for line in file)}


def _pipes(pid: int) -> Iterator[int]:
    for name in os.listdir(f"/proc/{pid}/fd"):
        with suppress(FileNotFoundError):
            if stat.S_ISFIFO((status := os.stat(f"/proc/{pid}/fd/{name}")).st_mode):
                yield status.st_ino
