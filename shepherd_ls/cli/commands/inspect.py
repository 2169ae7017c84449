"""Commands that look at runs and change nothing."""

from __future__ import annotations

import base64
from contextlib import suppress
from typing import Annotated

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output import report, wording
from shepherd_ls.cli.output.graph import print_graph
from shepherd_ls.cli.output.raw import print_file, print_patch
from shepherd_ls.cli.parameters import AtStep, RunName, complete_run
from shepherd_ls.cli.terminal import Cell, Part
from shepherd_ls.runtime.errors import RunGone, UsageError
from shepherd_ls.runtime.summary import Summary
from shepherd_ls.runtime.trace.wording import some

OneStep = Annotated[int | None, typer.Option("--step", metavar="STEP", help="Only this step.")]


def list_(ctx: typer.Context) -> None:
    """List the workspace's runs, newest first."""
    cli = Invocation.of(ctx)
    runs = []
    for run in cli.workspace.runs():
        with suppress(RunGone):
            runs.append(run.summary())
    if cli.json:
        cli.emit([each.to_json() for each in runs])
    elif runs:
        cli.stdout.table(["RUN", "STATUS", "HUNKS", "STARTED", "TASK"], map(_row, runs), shrink=[4])
    else:
        hint = cli.workspace.moved_from() or "Start one with `shepherd-ls run` or `exec`."
        cli.stdout.line(f"No runs in {cli.root}. {hint}")


def _row(run: Summary) -> list[Cell]:
    hunks: list[Part] = []
    for state, number in sorted(run.tally.items()):
        hunks += [", " * bool(hunks), (f"{number} {state}", wording.STYLES[state])]
    origin = ""
    if run.attempt_of or run.parent:
        origin = (
            f"for {run.attempt_of}: {run.standing}: " if run.attempt_of else f"from {run.parent}: "
        )
    return [
        (run.id, "bold"),
        (run.status, wording.STYLES[run.status]),
        hunks or ((f"ran {some(run.fired)}", "yellow") if run.fired else ("none", "dim")),
        (wording.age(run.created), "dim"),
        [(origin, "dim"), run.title or ""],
    ]


def show(ctx: typer.Context, name: RunName = "latest", step: OneStep = None) -> None:
    """Show a run's files and hunks, or one step in full."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    if step is None:
        if cli.json:
            cli.emit(run.to_json())
        else:
            report.print_run(cli.stdout, run)
        return
    patch = run.diff(step)
    if cli.json:
        cli.emit(run.trace[step].to_json() | {"diff": patch.decode(errors="replace")})
        return
    report.print_step(cli.stdout, run.trace[step])
    if patch:
        cli.stdout.gap()
        print_patch(cli.stdout, patch)


def trace(
    ctx: typer.Context,
    name: RunName = "latest",
    everything: Annotated[
        bool, typer.Option("--all", help="Also the tool requests and the turns with no words.")
    ] = False,
) -> None:
    """Draw a run's steps, with its forks and reverts."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    if cli.json:
        cli.emit([step.to_json() for step in run.trace])
    else:
        print_graph(cli.stdout, run, everything=everything)


def diff(
    ctx: typer.Context,
    name: RunName = "latest",
    step: OneStep = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Compare with this run.", autocompletion=complete_run),
    ] = None,
    color: Annotated[bool, typer.Option("--color", help="Colour it for a pager.")] = False,
) -> None:
    """Print a proposal as a patch that `git apply` takes."""
    cli = Invocation.of(ctx)
    other = None if against is None else cli.workspace.get(against)
    patch = cli.workspace.get(name).diff(step, against=other)
    cli.stdout.color |= color
    if cli.json:
        cli.emit(content(patch))
    elif patch:
        print_patch(cli.stdout, patch)
    elif cli.stdout.is_terminal:
        cli.stdout.line(("No file is changed.", "dim"))


def cat(
    ctx: typer.Context,
    name: RunName,
    path: Annotated[str, typer.Argument(metavar="PATH", help="A file in the workspace.")],
    step: AtStep = None,
    base: Annotated[
        bool, typer.Option("--base", help="Your file, as the run first saw it.")
    ] = False,
) -> None:
    """Print a file as a run has it."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)

    def exists(near: str) -> bool:
        try:
            run.read(near, step, base=base)
        except UsageError:
            return False
        return True

    data = run.read(cli.path(path, exists), step, base=base)
    if cli.json:
        cli.emit(content(data))
    else:
        print_file(cli.stdout, data)


def content(data: bytes) -> dict[str, str]:
    """Bytes in JSON: as text, and where that loses something, in base64 too."""
    try:
        return {"text": data.decode()}
    except UnicodeDecodeError:
        return {"text": data.decode(errors="replace"), "base64": base64.b64encode(data).decode()}
