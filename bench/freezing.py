"""The processor time of freezing and starting, in this checkout and in another.

    python -m bench.freezing OTHER_CHECKOUT [--files 5000]

Each figure is the median over new processes, which take turns between the two checkouts. The
project has 150 ignore rules, an ignored `.env`, and an ignored `build/` as large as itself.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench import projects
from bench.figures import against, call, heading, row, span
from bench.scratch import scratch

ROUNDS = 7
_MEASURE = """
import json, os, sys, time
import shepherd_ls as sp

def timed(name, work):
    began = time.process_time() + sum(os.times()[2:4])
    result = work()
    times[name] = time.process_time() + sum(os.times()[2:4]) - began
    return result

def edit():
    with open(sys.argv[2], "a") as file:
        file.write("edited\\n")

times = {}
with sp.open(".") as ws:
    if sys.argv[1] == "first":
        timed("First freeze", ws.freeze)
    elif sys.argv[1] == "unchanged":
        timed("Freeze, nothing changed", ws.freeze)
    elif sys.argv[1] == "edited":
        edit()
        timed("Freeze, one file edited", ws.freeze)
    else:
        ws.exec(["true"])
        run = timed("A run of `true`", lambda: ws.exec(["true"]))
        timed("`try`", lambda: run.try_(["true"]))
        os.utime("build/m0/f0.o")
        timed("`try` after a build of the user's", lambda: run.try_(["true"]))
        os.utime("build/m0/f0.o", (0, 0))
print(json.dumps(times))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--files", type=int, default=5000)
    options = parser.parse_args()
    checkouts = (options.other.resolve(), Path(__file__).resolve().parents[1])
    times: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    with scratch() as folder:
        project = _project(folder, options.files)
        for number in range(ROUNDS):
            for stage in ("first", "unchanged", "edited", "runs"):
                for side, checkout in enumerate(checkouts):
                    env = {
                        "PYTHONPATH": str(checkout),
                        "PYTHONPYCACHEPREFIX": f"{folder}/compiled",
                        "SHEPHERD_LS_HOME": f"{folder}/stores-{number}-{side}",
                    }
                    command = (sys.executable, "-c", _MEASURE, stage, project.files[0])
                    for name, took in json.loads(call(project.root, *command, **env)).items():
                        times[name][side].append(took)
    heading(f"Processor time of the host at {project.name}", "Work", "The other", "This checkout")
    for name, (theirs, ours) in times.items():
        row(name, span(median(theirs)), against(median(ours), median(theirs)))


def _project(folder: Path, count: int) -> projects.Project:
    project = projects.made_up(folder, count, average=1000)
    rules = [f"*.x{n}\nfolder{n}/\ndocs/**/made{n}\n" for n in range(49)]
    (project.root / ".gitignore").write_text("".join(rules) + "build/\n.env*\n!.env.example\n")
    (project.root / ".env").write_text("KEY=1\n")
    for n in range(count):
        os.makedirs(inner := project.root / f"build/m{n // 50}", exist_ok=True)
        (inner / f"f{n % 50}.o").touch()
    return project


if __name__ == "__main__":
    main()
