"""Copying many files on several cores. Threads would spend the gain on handing over the GIL."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from shepherd_ls.runtime.layers import disk

_BATCH = 64
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from shepherd_ls.runtime.layers.copiers import serve; serve(*sys.argv[2:])"
)


class CopierFailed(Exception):
    """A file could not be copied. Copying one by one tells which, and why."""


class Copiers:
    """Processes that copy regular files from one folder to the same paths in another."""

    def __init__(self, source: str, target: str) -> None:
        from tempfile import TemporaryFile  # Every command loads this module.

        self._count = 0
        self._stack = ExitStack()
        self._workers: list[tuple[subprocess.Popen[bytes], IO[bytes], IO[bytes]]] = []
        package = Path(__file__).parents[3]
        for _ in range(min(os.cpu_count() or 1, 4)):
            report = TemporaryFile(dir=os.path.dirname(target))  # noqa: SIM115
            self._stack.enter_context(report)
            process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOT, package, source, target],
                stdin=subprocess.PIPE,
                stdout=report,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
            assert process.stdin
            self._stack.enter_context(process)
            self._stack.callback(process.kill)
            self._workers.append((process, process.stdin, report))

    def add(self, path: str, mode: int, size: int) -> None:
        _, orders, _ = self._workers[self._count // _BATCH % len(self._workers)]
        self._count += 1
        try:
            orders.write(b"%d %d %s\n" % (mode & 0o777, size, os.fsencode(path).hex().encode()))
        except BrokenPipeError as error:
            raise CopierFailed from error

    def finish(self) -> dict[str, int]:
        """Wait for the copies. Gives the sizes that turned out other than expected."""
        sizes = {}
        for _, orders, _ in self._workers:
            orders.close()
        for process, _, report in self._workers:
            if process.wait():
                raise CopierFailed
            report.seek(0)
            for size, path in map(bytes.split, report):
                sizes[os.fsdecode(bytes.fromhex(path.decode()))] = int(size)
        return sizes

    def close(self) -> None:
        self._stack.close()


def serve(source: str, target: str) -> None:
    host = os.getppid()
    for mode, size, name in map(str.split, sys.stdin):
        if os.getppid() != host:
            return
        path = os.fsdecode(bytes.fromhex(name))
        copied = disk.copy_file(f"{source}/{path}", f"{target}/{path}", int(mode))
        if copied.st_size != int(size):
            print(copied.st_size, name)
