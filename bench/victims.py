"""The processes that `bench.kills` kills, and choosing the moment.

A phase is first timed without a kill. After that its victim is killed at a seeded share of that
time. A kill that comes after the phase has ended does not count, and shortens the time; one that
counts lengthens it a little. So the kills go on covering the whole phase as the load changes.
"""

from __future__ import annotations

import os
import random
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bench.client import Client
from bench.forked import Forked, prepare
from shepherd_ls.runtime.jail.launcher import processes

Condition = Callable[[], object]
_PATIENCE = 600
"""Seconds. It is long, for a harness that runs at the lowest priority on a busy machine."""
_PROGRAMS = {"owner": b"runtime.owner import", "agent": b"acp_agent.py"}


class Kind(NamedTuple):
    victim: str
    """`cli`, `server`, a background `owner`, the `starter` of one, or an external `agent`."""
    phase: str


class Order(NamedTuple):
    """The same work, as the command line and as the server are given it."""

    arguments: list[str]
    command: str = ""
    argument: dict[str, object] | None = None


class Striker:
    def __init__(self, chance: random.Random) -> None:
        prepare()
        self.kills: Counter[Kind] = Counter()
        self._chance = chance
        self._lengths: dict[tuple[Kind, str | None], float] = {}

    def strike(
        self, kind: Kind, root: Path, order: Order, began: Condition, ended: Condition
    ) -> None:
        """Returns once no process is left that the order started."""
        key = kind, os.environ.get("SHEPHERD_LS_BACKEND")
        ours = set(processes.descendants())
        with _started(kind.victim, root, order) as process:
            wait_for(began, "the phase never began")
            start = time.monotonic()
            if key not in self._lengths:
                wait_for(ended, "the phase never ended")
                self._lengths[key] = time.monotonic() - start
            else:
                time.sleep(self._chance.random() * self._lengths[key])
                was_alive = _kill(kind.victim, process, ours)
                counts = was_alive and not ended()
                self._lengths[key] *= 1.03 if counts else 0.8
                self.kills[kind] += counts
                check(self._lengths[key] > 1e-6, "no kill ever comes in time")
            if kind.victim in _PROGRAMS:  # The command line was not the victim, so it must end.
                wait_for(lambda: process.poll() is not None, "the command line hangs")
        wait_for(lambda: _reaped(ours), "a process is left")


@contextmanager
def _started(victim: str, root: Path, order: Order) -> Iterator[Forked]:
    if victim == "server":
        process = Forked(["serve"], root)
        Client(root, process=process).order(order.command, **order.argument or {})
    else:
        process = Forked([*order.arguments, *["--detach"] * (victim in ("owner", "starter"))], root)
    with suppress(BrokenPipeError), process:
        try:
            yield process
        finally:
            process.kill()


def _kill(victim: str, process: Forked, ours: set[int]) -> bool:
    """Whether it was still there. It is dead by the time this returns."""
    if victim not in _PROGRAMS:
        process.kill()
        return process.wait() == -signal.SIGKILL
    for pid in sorted(_others(ours) - {process.pid}):
        if _PROGRAMS[victim] in _command_line(pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                wait_for(lambda pid=pid: not _command_line(pid), "it survives a kill")
                return True
    return False


def _command_line(pid: int) -> bytes:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    return b""


def _reaped(ours: set[int]) -> bool:
    """Whether all others were gone."""
    for pid in (others := _others(ours)):
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)
    return not others


def _others(ours: set[int]) -> set[int]:
    """Our descendants, less these and what our own launcher makes ready in the meantime."""
    parents = processes.descendants()
    spared = {pid for pid in ours if b"launcher.main import" in _command_line(pid)}
    for pid, parent in parents.items():  # A parent comes before its children.
        if parent in spared:
            spared.add(pid)
    return parents.keys() - ours - spared


def check(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def wait_for(condition: Condition, fault: str) -> None:
    start = time.monotonic()
    while not condition():
        check((waited := time.monotonic() - start) < _PATIENCE, fault)
        time.sleep(min(0.002 + waited / 100, 0.05))
