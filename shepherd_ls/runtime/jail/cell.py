"""The host's handle on a cell: one confined family of processes."""

from __future__ import annotations

import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from shepherd_ls.runtime.errors import JailError
from shepherd_ls.runtime.jail.launcher import wire
from shepherd_ls.runtime.jail.launcher.criu.images import Unfit
from shepherd_ls.runtime.jail.launcher.kernel import linux
from shepherd_ls.runtime.jail.limits import Limits
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.jail.output import Bounded

_CHANNEL_LIMIT = 64 << 20
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from shepherd_ls.runtime.jail.launcher.main import main; main()"
)


class CellError(JailError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The jail failed: {cause}. Run `shepherd-ls doctor`.")
        self.cause = cause


@dataclass(frozen=True)
class Watch:
    """How the host attends a command."""

    timeout: float | None = None
    limit: int = 30_000
    on_output: Callable[[bytes], None] | None = None
    cancel: threading.Event | None = None
    limits: Limits | None = None


class Process(NamedTuple):
    pid: int
    argv: list[str]
    cwd: str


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


class Cell:
    """Its processes die when it is closed, and when the host does."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._socket = launcher.request(plan)
        self._handles: list[int] = []
        self._late = Bounded(4000)
        self.listener: socket.socket | None = None
        """The proxy's port on the cell's own loopback, if it has one."""
        try:
            while not self._receive().get("ready"):
                pass
        except BaseException:
            self.close()
            raise

    def run(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, stdin: bytes, watch: Watch
    ) -> Outcome:
        output, channel = Bounded(watch.limit), Bounded(_CHANNEL_LIMIT)

        def printed(data: bytes) -> None:
            output.add(data)
            if watch.on_output:
                watch.on_output(data)

        with ExitStack() as stack:
            pipes = [os.pipe(), os.pipe()]
            sinks = {pipes[0][0]: printed, pipes[1][0]: channel.add}
            for reader, _ in pipes:
                os.set_blocking(reader, False)
                stack.callback(os.close, reader)
            with _spooled(stdin) as source:
                try:
                    request = {"do": "run", "argv": list(argv), "env": dict(env), "cwd": cwd}
                    request["limits"] = watch.limits.of_cell if watch.limits else {}
                    self._send(request, [source.fileno(), pipes[0][1], pipes[1][1]])
                finally:
                    os.close(pipes[0][1])
                    os.close(pipes[1][1])
            timed_out = self._attend(sinks, watch)
            ended = self._receive()
            _drain(pipes[1][0], channel.add)
            if not _drain(pipes[0][0], printed):
                self._follow(os.dup(pipes[0][0]))
        crowded = bool(ended.get("crowded"))
        return Outcome(output.value(), int(ended["exit"]), channel.value(), timed_out, crowded)

    def late_output(self) -> bytes:
        """What background processes printed since the last call."""
        late, self._late = self._late, Bounded(4000)
        return late.value()

    def processes(self) -> list[Process]:
        """The processes that earlier commands left running, without their children."""
        self._send({"do": "list"})
        return [Process(**each) for each in self._receive()["processes"]]

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._send({"do": "pause"})
        self._receive()
        try:
            yield
        finally:
            self._send({"do": "continue"})
            self._receive()

    def dump(self, room: int) -> dict[str, Any]:
        """While paused: write the processes' image among the files, in at most `room` bytes."""
        self._send({"do": "dump", "room": room})
        return dict(self._receive()["image"])

    def restore(self, image: Mapping[str, Any], limits: Limits) -> None:
        """In a new cell, bring back what `dump` wrote."""
        reader, writer = os.pipe()
        self._send({"do": "restore", "image": image, "limits": limits.of_cell}, [writer])
        os.close(writer)
        self._follow(reader)
        self._receive()

    def close(self) -> None:
        """Returns once every process and mount of the cell is gone."""
        with self._socket, suppress(OSError):
            if not self._handles:  # With no PID namespace, the cell hangs up when it is empty.
                self._socket.shutdown(socket.SHUT_WR)
                while self._socket.recv(1 << 16):
                    pass
        while self._handles:
            handle = self._handles.pop()
            with suppress(ProcessLookupError):
                linux.pidfd_send_signal(handle, signal.SIGKILL)
            with selectors.PollSelector() as selector:
                selector.register(handle, selectors.EVENT_READ)
                selector.select()
            os.close(handle)

    def _attend(self, sinks: Mapping[int, Callable[[bytes], None]], watch: Watch) -> bool:
        """Pass output on until the command ends. Returns whether it ran out of time."""
        deadline = None if watch.timeout is None else time.monotonic() + watch.timeout
        timed_out = killed = False
        with selectors.PollSelector() as selector:
            for fd in (self._socket.fileno(), *sinks):
                selector.register(fd, selectors.EVENT_READ)
            while True:
                for key, _ in selector.select(0.02):
                    if key.fd not in sinks:
                        return timed_out
                    if data := os.read(key.fd, 1 << 16):
                        sinks[key.fd](data)
                    else:
                        selector.unregister(key.fd)
                late = deadline is not None and time.monotonic() > deadline
                cancelled = watch.cancel and watch.cancel.is_set()
                full = watch.limits and watch.limits.is_overdrawn()
                if not killed and (late or cancelled or full):
                    timed_out, killed = late, True
                    self._send({"do": "kill"})

    def _follow(self, pipe: int) -> None:
        """A background process still holds the pipe; it would block or die with no reader."""

        def read() -> None:
            os.set_blocking(pipe, True)
            while data := os.read(pipe, 1 << 16):
                self._late.add(data)
            os.close(pipe)

        threading.Thread(target=read, name="background output", daemon=True).start()

    def _send(self, message: dict[str, Any], fds: Sequence[int] = ()) -> None:
        with suppress(ConnectionError):  # The next receive says why.
            wire.send(self._socket, message, fds)

    def _receive(self) -> dict[str, Any]:
        try:
            message, fds = wire.receive(self._socket)
        except EOFError:
            message, fds = {"error": "its first process died"}, []
        if "listener" in message:
            self.listener = socket.socket(fileno=fds.pop())
        self._handles += fds
        if "error" in message:
            raise CellError(message["error"])
        if "unfit" in message:
            raise Unfit(message["unfit"])
        return message


def _drain(pipe: int, sink: Callable[[bytes], None]) -> bool:
    """Read what a pipe holds now. Returns whether all its writers are gone."""
    with suppress(BlockingIOError):
        for _ in range(32):  # Enough for any pipe; a background writer could go on for ever.
            if not (data := os.read(pipe, 1 << 16)):
                return True
            sink(data)
    return False


def _spooled(data: bytes) -> IO[bytes]:
    """A nameless file, which unlike a pipe needs no feeding."""
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = os.fdopen(os.memfd_create("input"), "w+b")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file
