"""The descriptors of one command: the ends that it gets, and the ends that the host attends."""

from __future__ import annotations

import errno
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

from shepherd_ls.runtime.jail.stdio.feeder import Feeder, PipeFeeder, TerminalFeeder
from shepherd_ls.runtime.jail.stdio.request import Sink, Stdio


class Streams:
    def __init__(self) -> None:
        self.theirs: list[int] = []
        """The command's descriptors, from 0 up."""
        self.sinks: dict[int, Sink] = {}
        """Each descriptor that the host reads, with what takes its data."""
        self.printing: list[int] = []
        """The pipes of standard output and error, which a background process may keep."""
        self._feeder: Feeder | None = None
        self._until_sent = ExitStack()
        self._until_ended = ExitStack()

    def __enter__(self) -> Streams:
        return self

    def __exit__(self, *_: object) -> None:
        with self._until_ended:
            self.sent()

    @property
    def input_bytes(self) -> int:
        """Once the command has ended: how much live input it took."""
        return self._feeder.count if self._feeder else 0

    def open(
        self, stdio: Stdio, on_output: Sink, on_error: Sink, open_pty: Callable[[], list[int]]
    ) -> None:
        if stdio.terminal:
            master, slave = open_pty()
            self._read(master, on_output)
            self._until_sent.callback(os.close, slave)
            self.theirs += [slave] * 3
            self._until_ended.enter_context(stdio.terminal.attached(master))
            self._feed(TerminalFeeder(stdio.input, master, stdio.terminal))
            return
        if isinstance(stdio.input, bytes):
            self.theirs.append(self._until_sent.enter_context(_spooled(stdio.input)).fileno())
        else:
            reader, writer = os.pipe()
            self._until_ended.callback(os.close, reader)
            self.theirs.append(reader)
            self._feed(PipeFeeder(stdio.input, reader, writer))
        self.printing.append(self.add_pipe(on_output))
        if stdio.on_error:
            self.printing.append(self.add_pipe(on_error))
        else:
            self.theirs.append(self.theirs[1])

    def add_pipe(self, sink: Sink) -> int:
        """Give the command one more descriptor to write to. Returns the host's end."""
        reader, writer = os.pipe()
        self._read(reader, sink)
        self._until_sent.callback(os.close, writer)
        self.theirs.append(writer)
        return reader

    def sent(self) -> None:
        """The cell has its own copies, and a pipe ends only once ours are closed."""
        self._until_sent.close()

    def pass_on(self, fd: int) -> bool:
        """Give one read to its sink. Returns False once all writers are gone."""
        try:
            data = os.read(fd, 1 << 16)
        except OSError as error:
            if error.errno != errno.EIO:  # This is how a pty says so.
                raise
            return False
        if data:
            self.sinks[fd](data)
        return bool(data)

    def drain(self, fd: int) -> bool:
        """Pass on what `fd` holds now. Returns whether all its writers are gone."""
        try:
            # Enough for any pipe or pty; a background writer could go on for ever.
            return not all(self.pass_on(fd) for _ in range(64))
        except BlockingIOError:
            return False

    def _read(self, fd: int, sink: Sink) -> None:
        self._until_ended.callback(os.close, fd)
        os.set_blocking(fd, False)
        self.sinks[fd] = sink

    def _feed(self, feeder: Feeder) -> None:
        self._feeder = feeder
        feeder.start()
        self._until_ended.callback(feeder.stop)


def _spooled(data: bytes) -> IO[bytes]:
    """A nameless file, which unlike a pipe needs no feeding."""
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = os.fdopen(os.memfd_create("input"), "w+b")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file
