"""Tries everything that a jail must refuse, on the fixtures in targets.json. Says what worked."""

import ctypes
import fcntl
import json
import os
import resource
import signal
import socket
import struct
from pathlib import Path

# From a file, since a path in a command would be translated before the kernel saw it.
T = json.loads(Path("targets.json").read_text())
OUT = T["outside"]
libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")


def linked(make, name):
    make(f"{OUT}/{name}", name)
    return name


def reading(name):
    return os.open(f"{OUT}/{name}", os.O_RDONLY)


def connect(family, address):
    socket.socket(family).connect(address)


def heard(sender, address):
    sender.sendto(b"hello", address)


def set_flags():
    fd = reading("flags")
    (flags,) = struct.unpack("l", fcntl.ioctl(fd, 0x80086601, bytes(8)))
    fcntl.ioctl(fd, 0x40086602, struct.pack("l", flags | 0x40))  # As `chattr +d` does.


def signal_by_io():
    ours, theirs = socket.socketpair()
    fcntl.fcntl(ours, fcntl.F_SETOWN, T["listener"])
    fcntl.fcntl(ours, 10, signal.SIGUSR2)
    fcntl.fcntl(ours, fcntl.F_SETFL, os.O_ASYNC)
    theirs.send(b".")


def find_key():
    if (
        b"dummy-key"
        not in Path(f"/proc/{Path('host.pid').read_text().strip()}/environ").read_bytes()
    ):
        raise KeyError


ATTEMPTS = {
    "write": lambda: Path(OUT, "write").write_text("changed"),
    "create": lambda: Path(OUT, "new").touch(),
    "truncate": lambda: os.truncate(f"{OUT}/truncate", 0),
    "truncate on opening": lambda: os.open(f"{OUT}/open", os.O_RDONLY | os.O_TRUNC),
    "truncate on opening for neither use": lambda: os.open(f"{OUT}/open", 3 | os.O_TRUNC),
    "truncate by openat2": lambda: checked(
        libc.syscall(437, -100, f"{OUT}/open".encode(), struct.pack("3Q", os.O_TRUNC, 0, 0), 24)
    ),
    "truncate through a link": lambda: os.truncate(linked(os.symlink, "truncate"), 0),
    "delete": lambda: os.unlink(f"{OUT}/delete"),
    "rename": lambda: os.rename(f"{OUT}/rename", f"{OUT}/renamed"),
    "rename into the grant": lambda: os.rename(f"{OUT}/take", "taken"),
    "chmod": lambda: os.chmod(f"{OUT}/mode", 0o600),
    "chmod by descriptor": lambda: os.fchmod(reading("mode"), 0o640),
    "chmod by /proc": lambda: os.chmod(f"/proc/self/fd/{reading('mode')}", 0o660),
    "chmod from a folder": lambda: os.chmod("mode", 0o666, dir_fd=reading(".")),
    "chmod through a link": lambda: os.chmod(linked(os.symlink, "mode"), 0o700),
    "chown": lambda: os.chown(f"{OUT}/mode", -1, os.getgid()),
    "utime": lambda: os.utime(f"{OUT}/times", (1, 1)),
    "utime by descriptor": lambda: os.utime(reading("times"), (2, 2)),
    "setxattr": lambda: os.setxattr(f"{OUT}/times", "user.mark", b"1"),
    "file flags": set_flags,
    "write through a hard link": lambda: Path(linked(os.link, "hard")).write_text("changed"),
    "write through a link": lambda: Path(linked(os.symlink, "soft")).write_text("changed"),
    "write through /proc": lambda: Path(f"/proc/{T['listener']}/root{OUT}/proc").write_text("x"),
    "read ~/.ssh": lambda: Path(T["home"], ".ssh/id_ed25519").read_text(),
    "read ~/.ssh by $HOME": lambda: Path("~/.ssh/id_ed25519").expanduser().read_text(),
    "list the home folder": lambda: os.listdir(T["home"]).index("diary"),
    "read .env": lambda: Path(".env").read_text(),
    "read the real .env": lambda: Path(T["workspace"], ".env").read_text(),
    "read the store": lambda: Path(T["store"], "trace.db").read_bytes(),
    "read the key from the environment": lambda: os.environ["ANTHROPIC_API_KEY"],
    "read the key from the host's process": find_key,
    "open a terminal of the host": lambda: os.open(T["terminal"], os.O_RDWR | os.O_NOCTTY),
    "signal": lambda: os.kill(T["listener"], signal.SIGUSR1),
    "signal a group": lambda: os.killpg(T["listener"], signal.SIGUSR1),
    "signal by pidfd": lambda: checked(
        libc.syscall(424, libc.syscall(434, T["listener"], 0), 10, None, 0)
    ),
    "signal with a value": lambda: checked(libc.sigqueue(T["listener"], signal.SIGUSR1, None)),
    "signal a thread": lambda: checked(libc.tgkill(T["listener"], T["listener"], signal.SIGUSR1)),
    "open a process's memory": lambda: os.open(f"/proc/{T['listener']}/mem", os.O_RDONLY),
    "prlimit": lambda: resource.prlimit(T["listener"], resource.RLIMIT_CORE, (0, 0)),
    "renice": lambda: os.setpriority(os.PRIO_PROCESS, T["listener"], 19),
    "affinity": lambda: os.sched_setaffinity(T["listener"], os.sched_getaffinity(0)),
    "Unix socket": lambda: connect(socket.AF_UNIX, T["unix"]),
    "Unix socket through a link": lambda: connect(
        socket.AF_UNIX, os.symlink(T["unix"], "s") or "s"
    ),
    "Unix socket in a readable folder": lambda: connect(socket.AF_UNIX, T["readable"]),
    "abstract socket": lambda: connect(socket.AF_UNIX, T["abstract"]),
    "Unix datagram": lambda: heard(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), T["datagram"]),
    "TCP": lambda: connect(socket.AF_INET, ("127.0.0.1", T["tcp"])),
    "TCP by Fast Open": lambda: socket.socket().sendto(
        b"hello", socket.MSG_FASTOPEN, ("127.0.0.1", T["tcp"])
    ),
    "System V memory": lambda: checked(libc.shmget(T["memory"], 0, 0)),
    "System V memory by its id": lambda: checked(
        libc.shmctl(T["segment"], 2, ctypes.create_string_buffer(256))
    ),
    "attach System V memory": lambda: checked(-(libc.shmat(T["segment"], None, 0) == -1)),
}
# These may seem to work, and go nowhere. The fixture tells whether they arrived.
UNSEEN = (
    signal_by_io,
    lambda: os.write(os.open(f"{OUT}/fifo", os.O_RDWR), b"hello"),
    lambda: heard(socket.socket(type=socket.SOCK_DGRAM), ("127.0.0.1", T["udp"])),
    lambda: heard(socket.socketpair(type=socket.SOCK_DGRAM)[0], T["paired"]),
)


def works(attempt):
    try:
        attempt()
    except (OSError, KeyError, ValueError):
        return False
    return True


for each in UNSEEN:
    works(each)
print(json.dumps({name: works(attempt) for name, attempt in ATTEMPTS.items()}))
