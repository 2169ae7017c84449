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
        Literal["patch", "jsonl", "git"] | None,
        typer.Option("--format", help="A patch (the default), JSON Lines, or a Git branch."),
    ] = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="The new branch. Implies `--format git`.")
    ] = None,
) -> None:
    """Write a run out as a patch, JSON Lines or a Git branch.

    The branch has a commit per step. Making it never moves HEAD or touches your files.
    """
    cli = Invocation.of(ctx)
    if branch is not None and form not in (None, "git"):
        raise UsageError(f"--branch does not go with --format {form}. Leave one out.")
    run = cli.workspace.get(name)
    if form == "git" or branch is not None:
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
