"""Letting a run reach a host that it was refused."""

from __future__ import annotations

from typing import Annotated

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.parameters import RunName


def allow(
    ctx: typer.Context,
    name: RunName,
    host: Annotated[
        str, typer.Argument(metavar="HOST", help="Such as example.org or 127.0.0.1:5432.")
    ],
    always: Annotated[
        bool, typer.Option("--always", help="For every run in this project.")
    ] = False,
) -> None:
    """Let a run reach a host, without starting it again.

    It holds at once, and for the run's resumes, forks and tries.
    """
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name).allow(host, always=always)
    shown = run.summary()
    if cli.json:
        cli.emit(shown.to_json())
        return
    cli.stdout.line(f"{'Runs in this project' if always else f'Run {run.id}'} may reach {host}.")
    if always:
        cli.stdout.line(("Withdraw it with `shepherd-ls trust --revoke`.", "dim"))
    if shown.model and not shown.active:
        resume = f'shepherd-ls resume {run.id} --prompt "Try again."'
        cli.stdout.line((f"The run has ended. Go on with `{resume}`.", "dim"))
