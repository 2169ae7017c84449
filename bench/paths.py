"""What the brokers cost: redirecting paths on `clone`, and renaming on `overlay`.

    python -m bench.paths

Each figure is the best of three tries, timed inside the command, so it leaves out a run's start.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import shepherd_ls as sp
from bench.figures import call, heading, row, span
from bench.scratch import scratch

TIMER = """
import os, subprocess, sys, time

def best(work, times=1):
    found = []
    for _ in range(3):
        began = time.perf_counter()
        for _ in range(times):
            work()
        found.append((time.perf_counter() - began) / times)
    return min(found)

def run(*words):
    subprocess.run(words, check=True, capture_output=True)

def there_and_back():
    os.rename("a.cc", "b.cc")
    os.rename("b.cc", "a.cc")

print(best(lambda: os.stat("/usr/lib"), 200))
print(best(lambda: os.stat(os.sep + "tmp"), 50))
print(best(there_and_back, 50) / 2)
print(best(lambda: run(sys.executable, "-m", "pytest", "-pno:cacheprovider", "test_a.py")))
print(best(lambda: run("c++", "-fsyntax-only", "a.cc")))
print(best(lambda: run("git", "status")))
began = time.perf_counter()
os.rename("src", "lib")
print(time.perf_counter() - began)
os.rename("lib", "src")
"""
WORK = (
    "`stat` of a system path",
    "`stat` of `/tmp`",
    "Renaming a file",
    "pytest, one test",
    "Compiling with `<iostream>`",
    "`git status`, 5,000 files",
    "Renaming a folder of 5,000 files",
)


def _project(root: Path) -> None:
    for number in range(5000):
        (folder := root / "src" / str(number // 50)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.py").write_text(f"VALUE = {number}\n")
    (root / "a.cc").write_text("#include <iostream>\n")
    (root / "test_a.py").write_text("def test_a(): pass\n")
    (root / "timer.py").write_text(TIMER)
    call(root, "git", "init", "-q")
    call(root, "git", "add", "-A")


def _inside(root: Path, backend: str, *words: str) -> str:
    os.environ["SHEPHERD_LS_BACKEND"] = backend
    with sp.open(root) as ws:
        return str(ws.exec([sys.executable, "timer.py", *words]).result)


def main() -> None:
    with scratch() as folder:
        _project(root := folder / "project")
        printed = {
            "Outside": call(root, sys.executable, "timer.py"),
            "`overlay`": _inside(root, "overlay"),
            "`clone`": _inside(root, "clone"),
            "`clone`, redirected": _inside(root, "clone", "a text that names /tmp"),
        }
    heading("Brokered calls", "Work", *printed)
    for name, *times in zip(WORK, *(text.split() for text in printed.values()), strict=True):
        row(name, *(span(t) if t >= 0.001 else f"{t * 1e6:.0f} µs" for t in map(float, times)))


if __name__ == "__main__":
    main()
