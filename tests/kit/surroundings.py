"""What the jail's tests aim at. They make all of it themselves."""

import ctypes
import os
import select
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.kit.folders import write

VICTIMS = "write truncate open delete rename take mode times flags hard soft proc".split()  # noqa: SIM905


class Surroundings:
    """Files, sockets and a process for a command to aim at."""

    def __init__(self, stack, home, ws):
        self.outside = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        write(self.outside, dict.fromkeys(VICTIMS, "original"))
        os.mkfifo(self.outside / "fifo")
        write(home, {".ssh/id_ed25519": "fake", "diary": "private"})
        # The worst case: the jail may read this folder, so only the refusal itself protects it.
        write(home, {".config/shepherd-ls/config.toml": f'toolchain = ["{self.outside}"]'})
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.sockets = {}
        self.fifo = os.open(self.outside / "fifo", os.O_RDWR)
        stack.callback(os.close, self.fifo)
        for name, family, kind, address in (
            ("unix", socket.AF_UNIX, socket.SOCK_STREAM, f"{sockets}/editor"),
            ("readable", socket.AF_UNIX, socket.SOCK_STREAM, f"{self.outside}/socket"),
            ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{os.urandom(8).hex()}"),
            ("datagram", socket.AF_UNIX, socket.SOCK_DGRAM, f"{sockets}/log"),
            ("paired", socket.AF_UNIX, socket.SOCK_DGRAM, f"{sockets}/notify"),
            ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        ):
            self.sockets[name] = made = stack.enter_context(socket.socket(family, kind))
            made.bind(address)
            if kind == socket.SOCK_STREAM:
                made.listen()
        self.process = subprocess.Popen(
            ["sleep", "600"],
            start_new_session=True,
            preexec_fn=lambda: signal.pthread_sigmask(  # noqa: PLW1509
                signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2]
            ),
        )
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)
        terminal = os.openpty()
        for fd in terminal:
            stack.callback(os.close, fd)
        libc, key = ctypes.CDLL(None), int.from_bytes(os.urandom(3)) + (1 << 24)
        memory = libc.shmget(key, 1, 0o3600)  # New, or not at all.
        assert memory >= 0
        stack.callback(libc.shmctl, memory, 0, None)
        names = {name: each.getsockname() for name, each in self.sockets.items()}
        self.targets = names | {
            "abstract": names["abstract"].decode(),
            "tcp": names["tcp"][1],
            "udp": names["udp"][1],
            "outside": str(self.outside),
            "home": str(home),
            "workspace": str(ws.root),
            "store": str(ws.store.path),
            "listener": self.process.pid,
            "terminal": os.ttyname(terminal[1]),
            "memory": key,
            "segment": memory,
        }

    def arrivals(self):
        ears = self.sockets | {"fifo": self.fifo}
        heard = {n for n, each in ears.items() if select.select([each], [], [], 0)[0]}
        status = Path(f"/proc/{self.process.pid}/status").read_text().split()
        pending = int(status[status.index("ShdPnd:") + 1], 16)
        return heard | {each.name for each in signal.Signals if pending >> each - 1 & 1}
