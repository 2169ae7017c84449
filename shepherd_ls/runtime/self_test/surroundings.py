"""What the jail's refusals are tried on. All of it is made here, and none of it is the user's."""

from __future__ import annotations

import ctypes
import os
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

_Addresses = dict[str, str | tuple[str, int]]
_VICTIMS = (
    *("write", "truncate", "open", "delete", "rename", "take", "mode", "times", "flags"),
    *("hard", "soft", "proc", "compress", "extents"),
)
_LISTENER = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
print(flush=True)
for line in sys.stdin:
    print(*(each.name for each in signal.sigpending()), flush=True)
"""


class Surroundings:
    """Files, sockets and a process for a command to aim at. `home` is a scratch folder."""

    def __init__(self, stack: ExitStack, home: Path, workspace: Path, store: Path) -> None:
        self.outside = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        for name in _VICTIMS:
            (self.outside / name).write_text("original")
        os.mkfifo(self.outside / "fifo")
        self._fifo = os.open(self.outside / "fifo", os.O_RDWR)
        stack.callback(os.close, self._fifo)
        (home / ".ssh").mkdir(exist_ok=True)
        (home / ".ssh/id_ed25519").write_text("fake")
        (home / "diary").write_text("private")
        self.sockets = self._listen(stack)
        self._process = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _LISTENER],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
            )
        )
        stack.callback(self._process.kill)
        assert self._process.stdout
        self._process.stdout.readline()
        terminal = os.openpty()
        for fd in terminal:
            stack.callback(os.close, fd)
        libc, key = ctypes.CDLL(None), int.from_bytes(os.urandom(3)) + (1 << 24)
        memory = libc.shmget(key, ctypes.c_size_t(1), 0o3600)  # New, or not at all.
        if memory >= 0:
            stack.callback(libc.shmctl, memory, 0, None)
        names = {name: each.getsockname() for name, each in self.sockets.items()}
        self.targets: dict[str, object] = names | {
            "abstract": os.fsdecode(names.get("abstract", "")),
            "tcp": names["tcp"][1],
            "udp": names["udp"][1],
            "outside": str(self.outside),
            "home": str(home),
            "workspace": str(workspace),
            "store": str(store),
            "listener": self._process.pid,
            "terminal": os.ttyname(terminal[1]),
            "memory": key if memory >= 0 else None,  # A key that was taken is somebody else's.
            "segment": memory,
        }

    @property
    def ears(self) -> set[str]:
        """All that `arrivals` can name."""
        return {*self.sockets, "fifo", "SIGUSR1", *(["SIGUSR2"] if sys.platform == "linux" else [])}

    def arrivals(self) -> set[str]:
        """The sockets, the FIFO and the signals that something has come through."""
        poll = select.poll()
        names = {each.fileno(): name for name, each in self.sockets.items()} | {self._fifo: "fifo"}
        for fd in names:
            poll.register(fd, select.POLLIN)
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(b"\n")
        signals = self._process.stdout.readline().decode().split()
        return {*(names[fd] for fd, events in poll.poll(0) if events & select.POLLIN), *signals}

    def files(self) -> dict[str, object]:
        """To compare before and after. A change of owner or attributes moves a file's ctime."""
        found = {path.name: path.lstat() for path in self.outside.iterdir()}
        return {n: (s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for n, s in found.items()}

    def _listen(self, stack: ExitStack) -> dict[str, socket.socket]:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        streams: _Addresses = {"unix": f"{folder}/editor", "readable": f"{self.outside}/socket"}
        if sys.platform == "linux":
            streams["abstract"] = f"\0{os.urandom(8).hex()}"
        datagrams: _Addresses = {"datagram": f"{folder}/log", "paired": f"{folder}/notify"}
        loopback = ("127.0.0.1", 0)
        made = {}
        for kind, addresses in (
            (socket.SOCK_STREAM, streams | {"tcp": loopback}),
            (socket.SOCK_DGRAM, datagrams | {"udp": loopback}),
        ):
            for name, address in addresses.items():
                family = socket.AF_INET if address is loopback else socket.AF_UNIX
                made[name] = stack.enter_context(socket.socket(family, kind))
                made[name].bind(address)
                if kind == socket.SOCK_STREAM:
                    made[name].listen()
        if sys.platform != "linux":  # There, one of a pair of sockets can address nobody else.
            del made["paired"]
        return made
