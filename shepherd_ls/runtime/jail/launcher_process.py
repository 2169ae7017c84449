"""The host's handle on the launcher, the program that forks cells."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.jail.launcher import wire

_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from shepherd_ls.runtime.jail.launcher.main import main; main()"
)


class _Launcher:
    """The one launcher of this process. The host has threads, so it never forks a cell itself."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> socket.socket:
        with self._mutex:
            if self._running is None or self._running[0].poll() is not None:
                ours, theirs = socket.socketpair()
                with theirs:
                    process = subprocess.Popen(
                        [sys.executable, "-I", "-S", "-c", _BOOT, Path(__file__).parents[3]],
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        cwd="/",
                        env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                        start_new_session=True,
                    )
                self._running = process, ours
            return self._running[1]

    def request(self, plan: dict[str, Any]) -> socket.socket:
        control = self.start()
        ours, theirs = socket.socketpair()
        with self._mutex, theirs, suppress(ConnectionError):  # The cell's silence reports it.
            wire.send(control, plan, [theirs.fileno()])
        return ours


launcher = _Launcher()
