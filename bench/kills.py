"""`kill -9` at seeded moments of a snapshot, a step, an accept and a collection.

    python -m bench.kills [--kills 500] [--seed 1]

Each phase is first timed without a kill. After that its victim, the command line or the server, is
killed at a random share of that time. A kill that comes after the phase has ended does not count.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import random
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import shepherd_ls as sp
from bench.client import COMMAND, Client
from bench.scratch import scratch
from shepherd_ls.runtime.jail.launcher import processes
from shepherd_ls.runtime.jail.launcher.kernel import linux
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.store import Store

FILES = 60
STEPS = 4
CHANGE = "for f in d0/* d1/*; do echo more >>$f; done; mv d2 moved; rm d3/f3; mkdir -p a/b; >a/b/c"
SCRIPT = [
    {"tool": "bash", "input": {"command": command}}
    for n in range(STEPS)
    for command in [f"mkdir s{n}; for f in 1 2 3; do echo {n}$f >s{n}/$f; done"]
    + ["setsid sleep 600 >/dev/null 2>&1 &"] * (n == 1)
]

Strike = Callable[[Callable[[], object], Callable[[], object]], None]


class Harness:
    def __init__(self, folder: Path, seed: int) -> None:
        self.random = random.Random(seed)
        self.root = folder / "project"
        self.script = folder / "script.json"
        self.script.write_text(json.dumps(SCRIPT))
        self.store = Store(self.root).path
        self.lengths: dict[tuple[str, str], float] = {}
        self.kills: Counter[tuple[str, str]] = Counter()
        self.key = ("", "")
        self._ours: set[int] = set()

    def trial(self, victim: str, phase: str) -> None:
        self.key = victim, phase
        shutil.rmtree(self.root, ignore_errors=True)
        for n in range(FILES):
            (self.root / f"d{n % 6}").mkdir(parents=True, exist_ok=True)
            (self.root / f"d{n % 6}/f{n}").write_text(f"{self.random.random()}\n")
        with sp.open(self.root) as ws:
            ws.exec(["true"])
        getattr(self, phase)()
        with sp.open(self.root) as ws:
            for run in ws.runs():
                check(run.status != "running", "a dead owner's run counts as running")
                check(not run.to_json()["warnings"], f"run {run.id} is damaged")
        with closing(sqlite3.connect(self.store / "trace.db")) as db:
            check(db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], "a bad database")
            db.executescript("DELETE FROM runs; DELETE FROM steps; DELETE FROM mail")
        with sp.open(self.root) as ws:
            ws.freeze()
            ws.gc()
            left = {*os.listdir(self.store / "layers")}
            check(left <= {*ws.freeze().tree().layers}, "a collection leaves garbage behind")
        check(not os.listdir(self.store / "work"), "a dead process's work folder stays")

    def snapshot(self) -> None:
        for path in self.root.glob("*/*"):
            path.write_text(f"{self.random.random()}\n")
        self._run(self._latest, lambda: self._latest("head IS NOT NULL"))

    def step(self) -> None:
        self._run(lambda: self._latest("head >= 0"), lambda: self._latest("status = 'done'"))

    def accept(self) -> None:
        before = contents(self.root)
        with sp.open(self.root) as ws:
            run = ws.exec(["sh", "-c", CHANGE])
            run.proposal.accept()
            after = contents(self.root)
            run.proposal.undo()
            head = run.head
        began = self.store / "locks" / "review"
        began.unlink()
        with self._victim(["accept", run.id], "accept", run=run.id) as strike:
            strike(began.exists, lambda: self._query(f"SELECT 1 FROM runs WHERE head > {head}"))
        with sp.open(self.root) as ws:
            run = ws.get(run.id)
            whole = after if run.head > head else before
            check(contents(self.root) == whole, "the workspace is neither before nor after")
            run.proposal.accept()
            check(contents(self.root) == after, "accepting again gives other files")

    def gc(self) -> None:
        before = contents(self.root)
        with sp.open(self.root) as ws:
            for _ in range(3):
                ws.exec(["sh", "-c", CHANGE]).proposal.discard()
            parent = ws.exec(["sh", "-c", CHANGE])
            fork = parent.fork(parent.head)
            parent.proposal.discard()
            patch = fork.diff()
        began, ended = self.store / "locks" / "review", self.store / "reserve"
        began.unlink()
        ended.unlink()  # That makes a collection due when the server's next run ends.
        config = config_home() / "config.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text("keep_days = 1e-9")
        with self._victim(["gc"], "run", command=["true"]) as strike:
            strike(began.exists, ended.exists)
        config.unlink()
        with sp.open(self.root) as ws:
            check(ws.get(fork.id).diff() == patch, "a pending proposal changed")
            check(ws.get(fork.id).try_(["test", "-e", "a/b/c"]).exit_code == 0, "it lost files")
        check(contents(self.root) == before, "the workspace changed")

    def _run(self, began: Callable[[], object], ended: Callable[[], object]) -> None:
        before = contents(self.root)
        arguments = ["run", "--prompt", "Go", "--script", str(self.script)]
        with self._victim(arguments, "run", prompt="Go", script=SCRIPT) as strike:
            strike(began, ended)
        with sp.open(self.root) as ws:
            run = ws.get("latest")
            if run.status != "done":
                check(run.status == "interrupted", f"the run is {run.status}: {run.error}")
                check(run.resume().status == "done", f"the run does not resume: {run.error}")
            recorded = {path for step in run.trace if step.kind == "tool" for path in step.files}
            # The one call that was cut short is not made again, and leaves nothing.
            check(len(recorded) in (3 * STEPS, 3 * STEPS - 3), "a step is torn or lost")
            check(run.proposal.paths == recorded, "the proposal is not what the steps made")
            check(all(run.read(path) == before[path] for path in before if before[path]), "torn")
        check(contents(self.root) == before, "the workspace changed")

    @contextmanager
    def _victim(self, arguments: list[str], name: str, /, **argument: object) -> Iterator[Strike]:
        ours = set(processes.descendants())
        if self.key[0] == "server":
            client = Client(self.root)
            client.order(name, **argument)
            process = client.process
        else:
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            process = subprocess.Popen([*COMMAND, *arguments], cwd=self.root, **quiet)

        def strike(began: Callable[[], object], ended: Callable[[], object]) -> None:
            wait_for(began, "the phase never began")
            start = time.monotonic()
            if self.key not in self.lengths:
                wait_for(ended, "the phase never ended")
                self.lengths[self.key] = time.monotonic() - start
                return
            time.sleep(self.random.random() * self.lengths[self.key])
            process.kill()
            process.wait()
            if ended():
                self.lengths[self.key] *= 0.9
            else:
                self.kills[self.key] += 1

        with suppress(BrokenPipeError), process:
            try:
                yield strike
            finally:
                process.kill()

        def childless() -> bool:
            for pid in processes.descendants().keys() - ours:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
            return processes.descendants().keys() <= ours

        wait_for(childless, "a child outlives its host")
        check(str(self.store) not in Path("/proc/self/mountinfo").read_text(), "a mount remains")

    def _latest(self, condition: str = "1") -> bool:
        return self._query(f"SELECT 1 FROM runs WHERE details LIKE '%\"Go\"%' AND {condition}")

    def _query(self, sql: str) -> bool:
        with closing(sqlite3.connect(self.store / "trace.db", timeout=60)) as db:
            return bool(db.execute(sql).fetchall())


def contents(root: Path) -> dict[str, bytes | None]:
    return {
        str(path.relative_to(root)): path.read_bytes() if path.is_file() else None
        for path in root.rglob("*")
    }


def check(holds: object, fault: str) -> None:
    if not holds:
        raise AssertionError(fault)


def wait_for(condition: Callable[[], object], fault: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        check(time.monotonic() < deadline, fault)
        time.sleep(0.0005)


def kill_often(kills: int, seed: int) -> dict[str, int]:
    """Raises at the first fault. Gives the count of kills by victim and phase."""
    linux.adopt_orphans()  # Whatever outlives a victim becomes our child, so it cannot hide.
    pairs = itertools.product(("cli", "server"), ("snapshot", "step", "accept", "gc"))
    with scratch() as folder:
        harness = Harness(folder, seed)
        for key in itertools.islice(itertools.cycle(pairs), kills):
            before = harness.kills[key]
            while harness.kills[key] == before:
                try:
                    harness.trial(*key)
                except Exception as fault:
                    fault.add_note(f"Seed {seed}, kill {harness.kills.total()}: {key}")
                    raise
    return {" ".join(key): number for key, number in harness.kills.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print(json.dumps(kill_often(options.kills, options.seed)))


if __name__ == "__main__":
    main()
