"""Every figure of docs/performance.md that has no command of its own, each beside its baseline.

    python -m bench [SECTION...] [--files 100 5000 50000] [--short]

It installs the baselines into a scratch folder, and needs about 10 GB there.
"""

from __future__ import annotations

import argparse
import itertools
import os
import platform
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from statistics import median

import shepherd_ls as sp
from bench import baselines, projects, review, scaling, server, steps
from bench.client import COMMAND
from bench.figures import against, call, cpu, heading, row, seconds, size, span
from bench.projects import Project
from bench.scratch import scratch
from shepherd_ls.runtime.jail.launcher.kernel import linux
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.store import remove_tree, store_home

BACKENDS = ("overlay", "clone")
BULK = "mkdir bulk; cd bulk; seq 30000 | xargs touch; cd .."


class Bench:
    def __init__(self, folder: Path, counts: list[int], outer: dict[str, str], short: bool) -> None:
        self._folder, self._counts, self._short = folder, counts, short
        self._criu = outer.get("SHEPHERD_LS_TEST_CRIU") or shutil.which("criu")
        self._installer = {k: v for k, v in outer.items() if not k.startswith("ANTHROPIC_")}
        """Only pip and apt see the user's environment, which names their mirrors."""

    @cached_property
    def _made_up(self) -> list[Project]:
        return [projects.made_up(self._folder, count) for count in self._counts]

    @cached_property
    def _real(self) -> Project:
        return projects.real(self._folder, self._installer)

    def snapshots(self) -> None:
        heading("First snapshot", "Project", "`cp -a`", "`cp -a; sync`", "First snapshot")
        for project in (*self._made_up, self._real):
            pairs = []
            for _ in range(3):
                copied = baselines.copy(project)
                with _workspace(project, "overlay") as ws:
                    pairs.append((steps.first_snapshot(ws), *copied))
            ours, *theirs = map(median, zip(*pairs, strict=True))
            row(project.name, *map(span, theirs), against(ours, theirs[1]))

    def starts(self) -> None:
        columns = ("To the snapshot", *(f"To the first command's end, `{b}`" for b in BACKENDS))
        heading("Start of a run", "Project", "`git status`", *columns)
        for project in (*self._made_up, self._real):
            status, times = baselines.git_status(project), []
            for backend in BACKENDS:
                with _workspace(project, backend) as ws:
                    times.append(steps.start(ws, project))
            ready = (span(whole) for _, whole in times)
            row(project.name, span(status), against(times[0][0], status), *ready)

    def forks(self) -> None:
        docker = baselines.docker_commit(self._folder, self._installer)
        measures = ("to its first command's end", "the whole fork")
        overlay, clone = ([f"`{backend}`, {each}" for each in measures] for backend in BACKENDS)
        heading("Fork", "Project", "`docker commit`", *overlay, "`cp -a`", *clone)
        for project in (*self._made_up, self._real):
            cells = []
            for backend, theirs in zip(BACKENDS, (docker, baselines.copy(project)[0]), strict=True):
                with _workspace(project, backend) as ws:
                    run, _ = steps.play(ws, *[steps.edit(project)] * 3)
                    cells.append(span(theirs) if theirs else "-")
                    cells += (against(ours, theirs) for ours in steps.whole_fork(run, 6))
            row(project.name, *cells)

    def checkpoints(self) -> None:
        columns = (*(f"`{b}`" for b in BACKENDS), "`clone`, against the first row")
        heading("Checkpoint", "Project", "Shadow Git", *columns)
        smallest = None
        for project in (*self._made_up, self._real):
            shadow, times = baselines.shadow_git(project), []
            for backend in BACKENDS:
                with _workspace(project, backend) as ws:
                    times.append(steps.checkpoint(ws, project))
            smallest = smallest or times[1]
            cells = (against(ours, shadow) for ours in times)
            row(project.name, span(shadow), *cells, f"{times[1] / smallest:.2f}×")
        project = self._made_up[-1]
        with _workspace(project, "overlay") as ws:
            took = span(steps.checkpoint(ws, project, BULK))
            row(f"{project.name}, after a step that wrote 30,000", "", took, "", "")

    def scaling(self) -> None:
        heading("Cost follows the job", "Work", "Cost", "Baseline", "Its cost", "Ratio")
        roots = (self._folder / f"scaling-{number}" for number in itertools.count())

        def compare(work: str, cost: float, baseline: str, other: float, unit=span) -> None:
            row(work, unit(cost), baseline, unit(other), f"{cost / other:.2f}×")

        with _workspace(self._made_up[0], "overlay") as ws:
            early, late = scaling.long_run(ws, self._made_up[0])
            compare("A call, at call 2,000", late, "At call 200", early)
            for name, (used, bare) in scaling.settled_runs(next(roots)).items():
                compare(f"Five discarded runs on a 22 MB file: {name}", used, "No runs", bare, size)
            large, small = scaling.large_accept(next(roots))
            compare("Accepting one line of a 20 MB file", large, "Of a small file", small, size)
            few, many = (scaling.many_hunks(next(roots), count) for count in (500, 5000))
            compare("Listing, accepting and undoing 5,000 hunks", many, "500 hunks", few)
            one, many = (scaling.many_runs(next(roots), count) for count in (1, 200))
            compare("Code actions, with 200 pending runs on the file", many, "One run", one)
            once, often = (scaling.rewrites(next(roots), count) for count in (1, 10))
            compare("Stored by ten steps that write the same 20 MB", often, "One step", once, size)

    def review(self) -> None:
        review.measure_all(self._folder)

    def commands(self) -> None:
        peer = baselines.install_peer(self._folder, self._installer)
        columns = ("`shepherd-ai`", *(f"`{b}`" for b in BACKENDS))
        heading("Processor time of `exec` and `accept`", "Project", *columns)
        pair = (
            [*COMMAND, "exec", "--", "sh", "-c", "date +%N >note"],
            [*COMMAND, "accept", "latest"],
        )
        for project in self._made_up:
            is_spared = self._short and project is self._made_up[-1]
            theirs, cells = None if is_spared else baselines.peer_cpu(peer, project), []
            for backend in BACKENDS:
                with _workspace(project, backend):
                    ours = median([cpu(project.root, *pair) for _ in range(8)][1:])
                cells.append(span(ours) + (f", {theirs / ours:.0f}× less" if theirs else ""))
            row(project.name, span(theirs) if theirs else "-", *cells)

    def suite(self) -> None:
        heading("Click's test suite", "Backend", "Outside", "In the jail")
        command = [".venv/bin/python", "-m", "pytest", "-q", "-k", "not pager"]
        for backend in BACKENDS:
            with _workspace(self._real, backend) as ws:
                pairs = []
                for _ in range(3):
                    for cache in list(ws.root.glob("[st]*/**/__pycache__")):
                        remove_tree(cache)
                    clock = steps.play(ws, *[" ".join(map(repr, command))] * 2)[1]
                    outside = [seconds(lambda: call(ws.root, *command)) for _ in range(2)]
                    pairs.append((clock.exits[0], clock.exits[1] - clock.exits[0], *outside))
            first, later, cold, warm = map(median, zip(*pairs, strict=True))
            row(f"`{backend}`, with no `__pycache__`", span(cold), against(first, cold))
            row(f"`{backend}`, again", span(warm), against(later, warm))

    def editing(self) -> None:
        heading("Language server", "Work", "Time")
        project = self._made_up[0]
        with _workspace(project, "overlay"):
            ours, empty = server.initialize(project.root)
            row(
                f"`initialize`, against an empty pygls server's {span(empty)}", against(ours, empty)
            )
            for method, time in server.keystrokes(project.root).items():
                row(f"`{method}` after a keystroke, p95", span(time))

    def memory(self) -> None:
        heading(
            "Peak memory of the server", "Peak memory over two runs", *(f"`{b}`" for b in BACKENDS)
        )
        counts = [] if self._short else [10 * self._counts[-1]]
        huge = [projects.made_up(self._folder, count, 50, git=False) for count in counts]
        cases = [(each.name, each, "echo x >new") for each in (*self._made_up, *huge)]
        for name in ("MB", "GB"):
            cases.append(
                (f"A command that prints 1 {name}", self._made_up[0], f"yes | head -c 1{name}")
            )
        for name, project, command in cases:
            cells = []
            for backend in BACKENDS:
                with _workspace(project, backend):
                    cells.append(size(server.memory(project.root, command)))
            row(name, *cells)
        for each in huge:
            remove_tree(each.root)

    def disk(self) -> None:
        heading("Disk", "Backend", "A one-line step", "A fork")
        project = self._made_up[0]
        for backend in BACKENDS:
            with _workspace(project, backend) as ws:
                steps.play(ws, "true")
                row(f"`{backend}`", *map(size, steps.disk_cost(ws, project)))

    def processes(self) -> None:
        if not self._criu:
            print("\nNo figures for processes: set SHEPHERD_LS_TEST_CRIU, or put criu on PATH.")
            return
        heading("Processes", "Its data", "CRIU", "Checkpoint", "Fork")
        project = self._made_up[0]
        for megabytes in (1, 100):
            code = f"import os, time; a = os.urandom({megabytes}_000_000); print(); time.sleep(999)"
            hold = f"{sys.executable} -uc '{code}' >/tmp/up & until [ -s /tmp/up ]; do :; done"
            for criu in ("off", self._criu):
                tools = os.path.dirname(self._criu)
                with _workspace(project, "overlay", f"criu={criu!r}\ntoolchain=[{tools!r}]") as ws:
                    run, clock = steps.play(ws, hold, *[steps.edit(project)] * 9)
                    forked = steps.fork(run, 6, times=9)
                    how = next(s.payload.how for s in ws.runs()[0].trace if s.kind == "restore")
                state, took = "off" if criu == "off" else "on", median(clock.checkpoints[1:])
                row(f"{megabytes} MB", state, span(took), f"{span(forked)}, {how}")


@contextmanager
def _workspace(project: Project, backend: str, settings: str = "") -> Iterator[sp.Workspace]:
    """With a store of its own."""
    config_home().mkdir(parents=True, exist_ok=True)
    (config_home() / "config.toml").write_text(f"backend = {backend!r}\n{settings}")
    with sp.open(project.root) as ws:
        yield ws
    remove_tree(store_home())
    os.sync()


def main() -> None:
    # `commands` waits for every child, so it comes before this process has a launcher.
    sections: dict[str, Callable[[Bench], None]] = {"commands": Bench.commands}
    sections |= {name: each for name, each in vars(Bench).items() if not name.startswith("_")}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--files", nargs="+", type=int, default=[100, 5000, 50_000])
    parser.add_argument(
        "--short", action="store_true", help="leave out the two figures that take minutes each"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - sections.keys():
        parser.error(f"there is no section {min(unknown)!r}. Use {', '.join(sections)}.")
    outer = dict(os.environ)
    linux.adopt_orphans()
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, Python {platform.python_version()}")
    with scratch() as folder:
        bench = Bench(folder, sorted(options.files), outer, options.short)
        for name, section in sections.items():
            if name in options.sections or not options.sections:
                section(bench)


if __name__ == "__main__":
    main()
