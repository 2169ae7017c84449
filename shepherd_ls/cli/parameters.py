"""Arguments and options that several commands take, and their completion in a shell."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.runtime.errors import ShepherdError


def _completing() -> Invocation:
    """No command runs during completion, so -C is read from the shell's own line."""
    cli = Invocation(lambda: None)
    words = (os.environ.get("COMP_WORDS") or os.environ.get("_TYPER_COMPLETE_ARGS", "")).split()
    if "-C" in words[:-1]:
        cli.folder = words[words.index("-C") + 1]
    return cli


def complete_run() -> list[str]:
    try:
        return ["latest", *(run.id for run in _completing().workspace.runs())]
    except ShepherdError:
        return []


def complete_task() -> list[str]:
    try:
        return [info.name for info in _completing().workspace.tasks() if not info.problems]
    except ShepherdError:
        return []


RunName = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="An id, the start of one, or `latest`.", autocompletion=complete_run
    ),
]
StepNumber = Annotated[
    int, typer.Argument(metavar="STEP", help="A step's number, as `trace` shows it.")
]
AtStep = Annotated[
    int | None, typer.Option("--step", metavar="STEP", help="As it was just after this step.")
]
HunkName = Annotated[str, typer.Argument(metavar="HUNK", help="Its id, as `show` gives it.")]
Hunks = Annotated[
    list[str] | None,
    typer.Option("--hunk", metavar="ID", help="Only this hunk, as `show` names it. Repeatable."),
]
Tty = Annotated[bool, typer.Option("--tty", "-t", help="Give the command a terminal.")]
Here = Annotated[bool, typer.Option("--here", help="Start in the current folder.")]
Merged = Annotated[
    bool, typer.Option("--merged", help="With the proposal merged into today's files.")
]
