"""Whether cost follows the job: large files, many hunks, many runs and long runs."""

from __future__ import annotations

import time
from pathlib import Path
from statistics import median

import shepherd_ls as sp
from bench import steps
from bench.client import COMMAND, Client
from bench.figures import call
from bench.projects import Project

_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def large_file(root: Path, megabytes: int) -> None:
    """`large.txt`, in lines of 20 bytes."""
    root.mkdir()
    with (root / "large.txt").open("wb") as file:
        file.writelines(b"line %14d\n" % n for n in range(megabytes * 50_000))


def peak_memory(root: Path, *words: str) -> int:
    """Of one command. A child of this process would count our own memory, so a small one asks."""
    return 1024 * int(call(root, COMMAND[0], "-Sc", _PEAK, *COMMAND, *words).split()[-1])


def settled_runs(root: Path) -> dict[str, tuple[int, int]]:
    """Memory with five discarded one-line runs on a 22 MB file, and with no run."""
    large_file(root, 22)

    def both() -> tuple[int, int]:
        with Client(root) as client:
            client.request("shepherd/runs")
            return peak_memory(root, "list"), client.peak_memory()

    none = both()
    with Client(root) as client:
        for n in range(1, 6):
            change = ["sed", "-i", f"{n}00000s/line/changed/", "large.txt"]
            run = client.finished(client.command("run", command=change))
            client.command("discard", run=run["id"])
        assert [run["progress"] for run in client.request("shepherd/runs")] == ["reviewed"] * 5
        busy = client.memory()
    listed, served = both()
    return {
        "`list`": (listed, none[0]),
        "a new server, at its peak": (served, none[1]),
        "the server that made them, idle": (busy, none[1]),
    }


def large_accept(root: Path) -> tuple[int, int]:
    """Memory of accepting one line in a 20 MB file, and in a small one."""
    large_file(root, 20)
    (root / "small.txt").write_text("line\n")
    peaks = []
    for name, line in (("large.txt", 500_000), ("small.txt", 1)):
        call(root, *COMMAND, "exec", "--", "sed", "-i", f"{line}s/line/changed/", name)
        peaks.append(peak_memory(root, "accept", "latest"))
        assert b"changed" in (root / name).read_bytes()
    return peaks[0], peaks[1]


def rewrites(root: Path, times: int) -> int:
    """What the store gains by steps that write a new 20 MB file, each with the same bytes."""
    root.mkdir()
    with sp.open(root) as ws:
        steps.play(ws, "true")
        before = ws.usage()
        steps.play(ws, *["yes 'a line of 20 bytes.' | head -c 20MB >large.txt"] * times)
        after = ws.usage()
    return (after.total - after.work) - (before.total - before.work)


def many_hunks(root: Path, count: int) -> float:
    """A server's processor time to cut, list, accept and undo so many hunks of one open file."""
    root.mkdir()
    text = "".join(f"value_{n} = compute({n})\n" for n in range(10 * count))
    (root / "large.py").write_text(text)
    halves = (f"sed -i '{first}~20s/compute/derive/' large.py" for first in (1, 11))
    with sp.open(root) as ws:
        run, _ = steps.play(ws, *halves)
    with Client(root, options={"writeClosedFiles": True}) as client:
        client.request("shepherd/tasks", folder=root.as_uri())
        before = client.processor_time()
        assert len(client.request("shepherd/run", run=run.id)["files"][0]["hunks"]) == count
        client.command("accept", run=run.id)
        assert (root / "large.py").read_text().count("derive") == count
        client.command("undo", run=run.id)
        return client.processor_time() - before


def many_runs(root: Path, count: int) -> float:
    """Code actions after a keystroke in a file of 2,000 lines, to which each run has one hunk."""
    root.mkdir()
    lines = [f"value_{n} = compute({n})\n" for n in range(2000)]
    (path := root / "large.py").write_text("".join(lines))
    with sp.open(root) as ws:
        for n in range(4, 9 * count, 9):
            hunk = f"@@ -{n + 1} +{n + 1} @@\n-{lines[n]}+{lines[n].replace('compute', 'derive')}"
            ws.import_patch(f"--- a/large.py\n+++ b/large.py\n{hunk}".encode())
    times = []
    with Client(root) as client:
        client.open(path, "".join(lines))
        assert len(client.request("shepherd/runs")) == count
        for stroke in range(21):
            time.sleep(0.15)
            lines[1000] = f"typed_{stroke} = 0\n"
            took, answer = client.after_keystroke(path, "".join(lines), "codeAction", 4)
            times.append(took)
            assert len(answer) >= 2, answer
    return median(times)


def long_run(ws: sp.Workspace, project: Project) -> tuple[float, float]:
    """From one call's end to the next one's, around call 200 and around call 2,000."""
    exits = steps.play(ws, *[f"echo $RANDOM >{project.files[0]}"] * 2050)[1].exits
    early, late = ((exits[n + 49] - exits[n - 51]) / 100 for n in (200, 2000))
    return early, late
