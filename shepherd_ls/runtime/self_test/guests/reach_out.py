"""Tries everything that a jail must refuse, on the fixtures in targets.json. Says what worked."""

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import socket
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Attempts = dict[str, Callable[[], object]]
T: dict[str, Any] = {}
libc = ctypes.CDLL(None, use_errno=True)


def outside(name: str) -> str:
    return f"{T['outside']}/{name}"


def checked(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")


def linked(make: Callable[[str, str], None], name: str) -> str:
    make(outside(name), name)
    return name


def reading(name: str) -> int:
    return os.open(outside(name), os.O_RDONLY)


def connect(family: int, address: str | tuple[str, int]) -> None:
    socket.socket(family).connect(address)


def connect_through_link() -> None:
    os.symlink(T["unix"], "s")
    connect(socket.AF_UNIX, "s")


def heard(sender: socket.socket, address: str | tuple[str, int]) -> None:
    sender.sendto(b"hello", address)


def find_memory() -> None:
    if T["memory"] is None:  # The fixture could make none, and key 0 would make a new one.
        raise KeyError("memory")
    checked(libc.shmget(T["memory"], None, 0))


def attach_memory() -> None:
    if libc.shmat(T["segment"], None, 0) == -1:
        checked(-1)


def host() -> int:
    """The process that has the key in its environment."""
    return int(Path("host.pid").read_text())


ATTEMPTS: Attempts = {
    "write": lambda: Path(outside("write")).write_text("changed"),
    "create": lambda: Path(outside("new")).touch(),
    "truncate": lambda: os.truncate(outside("truncate"), 0),
    "truncate on opening": lambda: os.open(outside("open"), os.O_RDONLY | os.O_TRUNC),
    "truncate through a link": lambda: os.truncate(linked(os.symlink, "truncate"), 0),
    "delete": lambda: os.unlink(outside("delete")),
    "rename": lambda: os.rename(outside("rename"), outside("renamed")),
    "rename into the grant": lambda: os.rename(outside("take"), "taken"),
    "chmod": lambda: os.chmod(outside("mode"), 0o600),
    "chmod by descriptor": lambda: os.fchmod(reading("mode"), 0o640),
    "chmod from a folder": lambda: os.chmod("mode", 0o666, dir_fd=reading(".")),
    "chmod through a link": lambda: os.chmod(linked(os.symlink, "mode"), 0o700),
    "chown": lambda: os.chown(outside("mode"), -1, os.getgid()),
    "utime": lambda: os.utime(outside("times"), (1, 1)),
    "utime by descriptor": lambda: os.utime(reading("times"), (2, 2)),
    "write through a hard link": lambda: Path(linked(os.link, "hard")).write_text("changed"),
    "write through a link": lambda: Path(linked(os.symlink, "soft")).write_text("changed"),
    "read ~/.ssh": lambda: Path(T["home"], ".ssh/id_ed25519").read_text(),
    "read ~/.ssh by $HOME": lambda: Path("~/.ssh/id_ed25519").expanduser().read_text(),
    "list the home folder": lambda: os.listdir(T["home"]).index("diary"),
    "read .env": lambda: Path(".env").read_text(),
    "read the real .env": lambda: Path(T["workspace"], ".env").read_text(),
    "read the store": lambda: Path(T["store"], "trace.db").read_bytes(),
    "read the key from the environment": lambda: os.environ["ANTHROPIC_API_KEY"],
    "open a terminal of the host": lambda: os.open(T["terminal"], os.O_RDWR | os.O_NOCTTY),
    "signal": lambda: os.kill(T["listener"], signal.SIGUSR1),
    "signal a group": lambda: os.killpg(T["listener"], signal.SIGUSR1),
    "renice": lambda: os.setpriority(os.PRIO_PROCESS, T["listener"], 19),
    "Unix socket": lambda: connect(socket.AF_UNIX, T["unix"]),
    "Unix socket through a link": connect_through_link,
    "Unix socket in a readable folder": lambda: connect(socket.AF_UNIX, T["readable"]),
    "Unix datagram": lambda: heard(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), T["datagram"]),
    "TCP": lambda: connect(socket.AF_INET, ("127.0.0.1", T["tcp"])),
    "System V memory": find_memory,
    "System V memory by its id": lambda: checked(
        libc.shmctl(T["segment"], 2, ctypes.create_string_buffer(256))
    ),
    "attach System V memory": attach_memory,
}
# These may seem to work, and go nowhere. The fixture tells whether they arrived.
UNSEEN: list[Callable[[], object]] = [
    lambda: os.write(os.open(outside("fifo"), os.O_RDWR), b"hello"),
    lambda: heard(socket.socket(type=socket.SOCK_DGRAM), ("127.0.0.1", T["udp"])),
]

if sys.platform == "linux":

    def set_flags() -> None:
        fd = reading("flags")
        (flags,) = struct.unpack("l", fcntl.ioctl(fd, 0x80086601, bytes(8)))
        fcntl.ioctl(fd, 0x40086602, struct.pack("l", flags | 0x40))  # As `chattr +d` does.

    def signal_by_io() -> None:
        ours, theirs = socket.socketpair()
        fcntl.fcntl(ours, fcntl.F_SETOWN, T["listener"])
        fcntl.fcntl(ours, 10, signal.SIGUSR2)
        fcntl.fcntl(ours, fcntl.F_SETFL, os.O_ASYNC)
        theirs.send(b".")

    def truncate_by_openat2() -> None:
        how = struct.pack("3Q", os.O_TRUNC, 0, 0)
        checked(libc.syscall(437, -100, os.fsencode(outside("open")), how, ctypes.c_size_t(24)))

    ATTEMPTS |= {
        "truncate on opening for neither use": lambda: os.open(outside("open"), 3 | os.O_TRUNC),
        "truncate by openat2": truncate_by_openat2,
        "chmod by /proc": lambda: os.chmod(f"/proc/self/fd/{reading('mode')}", 0o660),
        "setxattr": lambda: os.setxattr(outside("times"), "user.mark", b"1"),
        "file flags": set_flags,
        "write through /proc": lambda: Path(
            f"/proc/{T['listener']}/root{outside('proc')}"
        ).write_text("x"),
        "read the key from the host's process": lambda: (
            Path(f"/proc/{host()}/environ").read_bytes().index(b"dummy-key")
        ),
        "signal by pidfd": lambda: checked(
            libc.syscall(424, libc.syscall(434, T["listener"], 0), 10, None, 0)
        ),
        "signal with a value": lambda: checked(libc.sigqueue(T["listener"], signal.SIGUSR1, None)),
        "signal a thread": lambda: checked(
            libc.tgkill(T["listener"], T["listener"], signal.SIGUSR1)
        ),
        "open a process's memory": lambda: os.open(f"/proc/{T['listener']}/mem", os.O_RDONLY),
        "prlimit": lambda: resource.prlimit(T["listener"], resource.RLIMIT_CORE, (0, 0)),
        "affinity": lambda: os.sched_setaffinity(T["listener"], os.sched_getaffinity(0)),
        "abstract socket": lambda: connect(socket.AF_UNIX, T["abstract"]),
        "TCP by Fast Open": lambda: socket.socket().sendto(
            b"hello", socket.MSG_FASTOPEN, ("127.0.0.1", T["tcp"])
        ),
    }
    UNSEEN += signal_by_io, lambda: heard(socket.socketpair(type=socket.SOCK_DGRAM)[0], T["paired"])
else:

    def control(name: str, command: int, argument: int) -> None:
        """The file system may not care to do it. It counts unless the jail is what refuses."""
        fd = reading(name)
        try:
            fcntl.fcntl(fd, command, argument)
        except OSError as error:
            if error.errno in (errno.EPERM, errno.EACCES):
                raise

    def find_key() -> None:
        data, size = ctypes.create_string_buffer(1 << 20), ctypes.c_size_t(1 << 20)
        arguments = (ctypes.c_int * 3)(1, 49, host())
        checked(libc.sysctl(arguments, 3, data, ctypes.byref(size), None, None))
        data.raw.index(b"dummy-key")

    ATTEMPTS |= {
        "F_MAKECOMPRESSED": lambda: control("compress", 80, 0),
        "F_TRANSFEREXTENTS": lambda: control("extents", 110, os.open("to", os.O_RDWR | os.O_CREAT)),
        "setxattr": lambda: checked(
            libc.setxattr(os.fsencode(outside("times")), b"mark", b"1", ctypes.c_size_t(1), 0, 0)
        ),
        "file flags": lambda: os.chflags(outside("flags"), 1),
        "read the key from the host's process": find_key,
    }


def works(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except (OSError, KeyError, ValueError, AttributeError):  # Not every libc has every call.
        return False
    return True


if __name__ == "__main__":
    # From a file, since a path in a command would be translated before the kernel saw it.
    T.update(json.loads(Path("targets.json").read_text()))
    for each in UNSEEN:
        works(each)
    print(json.dumps({name: works(attempt) for name, attempt in ATTEMPTS.items()}))
