"""Starting, checkpointing and forking in a warm process, timed by a run's own events."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from statistics import median

import shepherd_ls as sp
from bench.baselines import touch
from bench.projects import Project
from shepherd_ls.runtime.trace.events import Activity


class Clock:
    """A listener. It hears of a step once that is durable."""

    def __init__(self) -> None:
        self.began = self._called = time.perf_counter()
        self.started = 0.0
        self.exits: list[float] = []
        self.checkpoints: list[float] = []

    def __call__(self, event: object) -> None:
        now = time.perf_counter()
        if isinstance(event, Activity):
            self._called = now
        elif isinstance(event, sp.Step) and event.kind == "start":
            self.started = now - self.began
        elif isinstance(event, sp.Step) and event.kind == "tool":
            ended = self._called + event.payload.seconds
            self.exits.append(ended - self.began)
            self.checkpoints.append(now - ended)


def script(commands: Sequence[str]) -> sp.Scripted:
    return sp.Scripted([{"tool": "bash", "input": {"command": each}} for each in commands])


def play(ws: sp.Workspace, *commands: str) -> tuple[sp.Run, Clock]:
    clock = Clock()
    run = ws.run(prompt="Go.", provider=script(commands), listener=clock)
    if failure := run.error or next((s.output for s in run.trace if s.exit_code), None):
        raise SystemExit(f"A run failed: {failure}")
    return run, clock


def first_snapshot(ws: sp.Workspace) -> float:
    took = play(ws)[1].started
    os.sync()
    return took


def start(ws: sp.Workspace, project: Project) -> tuple[float, float]:
    """With three files changed: until the run has its snapshot, and its first command's end."""
    clocks = []
    for _ in range(13):
        touch(project, 3)
        clocks.append(play(ws, "true")[1])
    return median(c.started for c in clocks[2:]), median(c.exits[0] for c in clocks[2:])


def fork(run: sp.Run, step: int, times: int = 25) -> float:
    """Until the first command in the new jail has finished."""
    return whole_fork(run, step, times)[0]


def whole_fork(run: sp.Run, step: int, times: int = 25) -> tuple[float, float]:
    """Until its one command has finished, and until the fork has. One follows another at once."""

    def once() -> tuple[float, float]:
        clock = Clock()
        run.fork(step, provider=script(["true"]), listener=clock)
        return clock.exits[0], time.perf_counter() - clock.began

    once()
    first, whole = zip(*(once() for _ in range(times)), strict=True)
    return median(first), median(whole)


def checkpoint(ws: sp.Workspace, project: Project, *before: str, times: int = 25) -> float:
    """Of a one-file step, from the command's exit to the durable commit."""
    _, clock = play(ws, *before, *[edit(project)] * times)
    return median(clock.checkpoints[-times:])


def edit(project: Project) -> str:
    return f"echo '# more' >>{project.files[0]}"


def disk_cost(ws: sp.Workspace, project: Project, times: int = 100) -> tuple[float, float]:
    """Per step and per fork, in allocated blocks of the whole store."""

    def used() -> int:
        ws.store.shrink()
        usage = ws.usage()
        return usage.total - usage.work

    before = used()
    run, _ = play(ws, *[edit(project)] * times)
    stepped = used()
    for _ in range(times):
        run.fork(3, provider=script(["true"]))
    return (stepped - before) / times, (used() - stepped) / times
