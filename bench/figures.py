"""Timing work, and printing a figure beside its baseline and its target."""

from __future__ import annotations

import os
import resource
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def typical(measure: Callable[[], float], times: int) -> float:
    """The median, after one try that warms the caches."""
    measure()
    return median(measure() for _ in range(times))


def call(folder: Path, *command: object, **env: str) -> str:
    done = subprocess.run(
        [*map(str, command)],
        cwd=folder,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def cpu(folder: Path, *commands: Sequence[object], **env: str) -> float:
    """The processor time of whole processes, with those that they leave behind."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        call(folder, *command, **env)
    try:
        while True:
            os.wait()  # Orphans are ours: `main` adopts them.
    except ChildProcessError:
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def span(time: float) -> str:
    return f"{time:.2f} s" if time >= 1 else f"{time * 1000:.{0 if time >= 0.02 else 1}f} ms"


def size(count: float) -> str:
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} KB"


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def against(ours: float, theirs: float | None) -> str:
    """Our time, and how it compares."""
    if theirs is None:
        return span(ours)
    ratio = (
        f"{theirs / ours:.1f}× faster" if ours * 1.1 <= theirs else f"{ours / theirs:.2f}× as long"
    )
    return f"{span(ours)}, {ratio}"
