"""Commands that carry a run out of the store, or a patch into it."""

from __future__ import annotations

import json
from typing import Annotated, Literal

import typer

from shepherd_ls.cli.commands.inspect import content
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output import report
from shepherd_ls.cli.output.raw import print_file, print_patch
from shepherd_ls.cli.parameters import RunName
from shepherd_ls.runtime.errors import UsageError


def export(
    ctx: typer.Context,
    name: RunName = "latest",
    form: Annotated[
        Literal["patch", "jsonl", "git", "commits"] | None,
        typer.Option("--format", help="A patch (the default), JSON Lines, or a Git branch."),
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="The new branch. Alone, `--format git`.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="BRANCH", help="For `commits`: this branch of the run's."),
    ] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", help="For `commits`: as they were at this step.")
    ] = None,
) -> None:
    """Write a run out as a patch, JSON Lines or a Git branch.

    With `git` the branch has a commit per step; with `commits`, those that the run itself made.
    Making it never moves HEAD or touches your files.
    """
    cli = Invocation.of(ctx)
    if branch is not None and form not in (None, "git", "commits"):
        raise UsageError(f"--branch does not go with --format {form}. Leave one out.")
    if form != "commits" and (source is not None or step is not None):
        raise UsageError("--from and --step go only with --format commits.")
    run = cli.workspace.get(name)
    if form in ("git", "commits") or branch is not None:
        if form == "commits":
            branch = run.export_commits(branch, step=step, source=source)
        else:
            branch = run.export_branch(branch)
        if cli.json:
            cli.emit({"branch": branch})
        else:
            cli.stdout.line(branch)
    elif form == "jsonl":
        lines = run.export_jsonl()
        if cli.json:
            cli.emit([json.loads(line) for line in lines.splitlines()])
        else:
            print_file(cli.stdout, lines)
    elif cli.json:
        cli.emit(content(run.diff()))
    else:
        print_patch(cli.stdout, run.diff())


def import_(
    ctx: typer.Context,
    patch: Annotated[
        str, typer.Argument(metavar="PATCH", help="A Git or unified patch; `-` reads stdin.")
    ],
) -> None:
    """Turn a patch into a proposal, to review like any other."""
    cli = Invocation.of(ctx)
    report.conclude(cli, cli.workspace.import_patch(cli.read(patch, "patch")))
