"""The `shepherd-ls` command, forked from a process that has done its imports.

Those are most of what a short command costs, and the kill harness runs thousands.
"""

from __future__ import annotations

import multiprocessing
import os
import pkgutil
import sys
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path

import shepherd_ls

_HEAVY = (".providers.", ".mcp_")
"""These bring in libraries that no victim uses."""


def prepare() -> None:
    modules = (each.name for each in pkgutil.walk_packages(shepherd_ls.__path__, "shepherd_ls."))
    light = [name for name in modules if not any(part in name for part in _HEAVY)]
    forkserver.set_forkserver_preload([*light, "pydantic.type_adapter", "bench.victims"])
    forkserver.ensure_running()


class Forked:
    """As much of `subprocess.Popen` as the harness and its client use."""

    def __init__(self, arguments: list[str], folder: Path) -> None:
        context = multiprocessing.get_context("forkserver")
        (its_input, writer), (reader, its_output) = context.Pipe(False), context.Pipe(False)
        given = arguments, folder, dict(os.environ), its_input, its_output
        self._process = context.Process(target=_run, args=given)
        with its_input, its_output, writer, reader:
            self._process.start()
            self.stdin = os.fdopen(os.dup(writer.fileno()), "wb")
            self.stdout = os.fdopen(os.dup(reader.fileno()), "rb")
        self.pid = self._process.pid

    def __enter__(self) -> Forked:
        return self

    def __exit__(self, *_: object) -> None:
        self.wait()
        with self.stdout, self.stdin:
            self._process.close()

    def kill(self) -> None:
        self._process.kill()

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self) -> int | None:
        self._process.join()
        return self.poll()


def _run(
    arguments: list[str], folder: Path, env: dict[str, str], stdin: Connection, stdout: Connection
) -> None:
    from shepherd_ls.__main__ import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with stdin, stdout, open(os.devnull, "r+b") as nothing:
        streams = (stdin, stdout) if arguments == ["serve"] else (nothing, nothing, nothing)
        for number, stream in enumerate(streams):
            os.dup2(stream.fileno(), number)
    sys.argv[1:] = arguments
    main()
