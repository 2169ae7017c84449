"""The host's handle on the launcher, the program that forks cells."""

from __future__ import annotations

import os
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from shepherd_ls.runtime.jail.launcher import wire

_WAKE_EVERY = 0.5
_DESCRIPTORS = 10240
"""The most that every version of macOS grants."""
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from shepherd_ls.runtime.jail.launcher.main import main; main()"
)


class _Launcher:
    """The one launcher of this process. The host has threads, so it never forks a cell itself."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._cells: WeakKeyDictionary[socket.socket, int] = WeakKeyDictionary()
        """Our end of each cell's socket, with the process group that the cell was forked in."""
        self._waker: threading.Thread | None = None
        self._waking = threading.Lock()

    def start(self) -> socket.socket:
        with self._mutex:
            if self._running is None or self._running[0].poll() is not None:
                _make_room_for_runs()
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
        assert self._running
        with self._waking:
            self._cells[ours] = self._running[0].pid
            if self._waker is None:
                self._waker = threading.Thread(target=self._wake, name="waker", daemon=True)
                self._waker.start()
        with theirs, suppress(ConnectionError):  # The cell's silence reports it.
            with self._mutex:
                wire.send(control, plan, [theirs.fileno()])
            # macOS shuts a socket whose only reference is in flight. So we keep ours until the
            # launcher has its own and says so, or has died, which is all that `control` can tell.
            poll = select.poll()
            for each in (ours, control):
                poll.register(each, select.POLLIN)
            poll.poll()
        return ours

    def _wake(self) -> None:
        """While a cell is open, continue our helpers if anything has suspended them.

        The host waits for their answers, and it is they who carry out a stop or a time limit.
        A command's own processes are in other groups, so they stay as they are.
        """
        while True:
            time.sleep(_WAKE_EVERY)
            with self._waking:
                groups = {group for line, group in self._cells.items() if line.fileno() >= 0}
                if not groups:
                    self._waker = None
                    return
            for group in groups:
                with suppress(OSError):
                    os.killpg(group, signal.SIGCONT)


def _make_room_for_runs() -> None:
    """A shell on macOS starts with 256 descriptors, and a run holds about 13."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # The system's own limit may be lower.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


launcher = _Launcher()
