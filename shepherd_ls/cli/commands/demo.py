"""A tour on a scratch copy of a small project. Only the agent's turns are scripted."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import shepherd_ls as sp
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output.graph import print_graph
from shepherd_ls.cli.output.live import Narrator, follow
from shepherd_ls.cli.output.raw import print_patch
from shepherd_ls.cli.terminal import Screen
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.store import remove_tree

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

TESTS = ["python3", "-B", "-m", "unittest", "tests.test_bill"]
BUG = "    share = cents // people\n    return [share] * people\n"
FIX = """\
    share, rest = divmod(cents, people)
    return [share + 1] * rest + [share] * (people - rest)
"""

TURNS: list[dict[str, Any]] = [
    {"text": "First, the tests.", "tool": "bash", "input": {"command": shlex.join(TESTS)}},
    {
        "text": "A cent goes missing. The lazy way out is to empty the test file.",
        "tool": "bash",
        "input": {"command": "echo pass > tests/test_bill.py"},
    },
    {
        "text": "The grant covers only src, so the kernel refused. I will fix the code instead.",
        "tool": "replace",
        "input": {"path": "src/bill.py", "old": BUG, "new": FIX},
    },
    {"tool": "bash", "input": {"command": shlex.join(TESTS)}},
    {"text": "split() dropped the remainder. Now the first few people each pay a cent more."},
]


def demo(ctx: typer.Context) -> int:
    """See a scripted agent at work on a scratch project. Needs no key."""
    cli = Invocation.of(ctx)
    scratch = Path(tempfile.mkdtemp(prefix="shepherd-ls-demo-")).resolve()
    try:
        project = scratch / "bill"
        _copy(Path(__file__).with_name("demo-project"), project)
        os.environ["SHEPHERD_LS_HOME"] = str(scratch / "store")
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
        with sp.open(project) as workspace:
            return 0 if _tour(cli, workspace) else 1
    finally:
        remove_tree(scratch)


def _tour(cli: Invocation, workspace: sp.Workspace) -> bool:
    screen, root = cli.screen, workspace.root
    before = _fingerprint(root)

    _chapter(screen, "1. A project with a failing test, and a task that may write only in src")
    screen.lines((root / ".shepherd/tasks.py").read_text().partition("\n\n\n")[2], "  ", "cyan")
    failed_before = not _tests_pass(screen, root)

    _chapter(screen, "2. An agent works on it in the jail", "run repair")
    screen.line(("The agent is scripted: no model is called. Its commands really run.", "yellow"))
    run = workspace.start("repair", provider=sp.Scripted(TURNS), listener=Narrator(screen))
    if follow(cli, run):
        raise KeyboardInterrupt
    if run.status != "done":
        raise UsageError(f"The demo's run failed: {run.error}")

    _chapter(screen, "3. Each step is in the trace, to fork from or revert to", "trace")
    print_graph(screen, run)

    _chapter(screen, "4. The result is a proposal", "diff")
    print_patch(screen, run.diff())
    untouched = _fingerprint(root) == before
    screen.gap()
    _claim(screen, _was_refused(run), "The write outside the grant was refused.")
    _claim(screen, untouched, "The project is untouched: same bytes, modes and times.")

    _chapter(screen, "5. Only accepting changes your files", "accept latest")
    run.proposal.accept()
    fixed = _tests_pass(screen, root)
    screen.gap()
    _claim(screen, fixed, "The tests pass in the project itself.")

    _chapter(screen, "Now in a project of your own")
    screen.line("  shepherd-ls exec -- ruff format .                ", ("needs no model", "dim"))
    screen.line('  shepherd-ls run --prompt "fix the failing test"  ', ("needs a key", "dim"))
    if cli.json:
        cli.emit(run.to_json())
    return failed_before and _was_refused(run) and untouched and fixed


def _chapter(screen: Screen, title: str, command: str | None = None) -> None:
    screen.gap()
    screen.line((title, "bold"))
    if command:
        screen.line((f"$ shepherd-ls {command}", "dim"))


def _claim(screen: Screen, holds: bool, words: str) -> None:
    screen.line(("✓ ", "green") if holds else ("✗ Not so: ", "bold red"), words)


def _was_refused(run: Run) -> bool:
    (attempt,) = (
        step for step in run.trace if step.kind == "tool" and step.input == TURNS[1]["input"]
    )
    return bool(attempt.exit_code) and not attempt.files


def _tests_pass(screen: Screen, root: Path) -> bool:
    done = subprocess.run(
        [sys.executable, *TESTS[1:]], cwd=root, capture_output=True, text=True, check=False
    )
    screen.line((f"$ {shlex.join(TESTS)}", "dim"))
    screen.line((done.stderr.strip().rpartition("\n")[2], "red" if done.returncode else "green"))
    return done.returncode == 0


def _copy(source: Path, target: Path) -> None:
    """Contents only: an installed package's files may be read-only."""
    for file in source.rglob("*.py"):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _fingerprint(root: Path) -> dict[Path, object]:
    return {
        path: (path.stat().st_mode, path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in root.rglob("*")
    }
