"""A shell in the jail: in a new run, or inside a proposal."""

from __future__ import annotations

from typing import Annotated

import typer

from shepherd_ls.cli.attachment import Attachment
from shepherd_ls.cli.commands import execute
from shepherd_ls.cli.commands.agent_options import Model
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.parameters import AtStep, Here, Merged, complete_run
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.shell import PROGRAM

# The user's own start-up files are not in the jail, and the system's would replace the prompt.
_BASH = (PROGRAM, "--norc")


def shell(
    ctx: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]",
            help="Look around in this run's proposal, and keep nothing.",
            autocompletion=complete_run,
        ),
    ] = None,
    step: AtStep = None,
    merged: Merged = False,
    here: Here = False,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Open this agent's own terminal interface.")
    ] = None,
    model: Model = None,
) -> int:
    """Open a shell in the jail. What you change there becomes a proposal.

    `shepherd-ls shell`

    `shepherd-ls shell latest`

    `shepherd-ls shell --agent claude`
    """
    cli = Invocation.of(ctx)
    if name is None and (merged or step is not None):
        raise UsageError("--step and --merged choose a state of a run. Name the run.")
    if agent is not None:
        if name is not None:
            raise UsageError(f"An agent opens in a new run. To go on, `shepherd-ls resume {name}`.")
        if not cli.interactive:
            raise UsageError(
                "An agent's interface needs a terminal. In a script, use `run --agent`."
            )
        streams = Attachment(cli, tty=True, here=here)
        return execute.execute(cli, None, streams, agent=agent, model=model)
    if model is not None:
        raise UsageError("--model goes with --agent. Name the agent.")
    run = None if name is None else cli.workspace.get(name).id
    prompt = {"PS1": f"({run or 'jail'}) \\W\\$ "}
    streams = Attachment(cli, tty=cli.interactive, here=here, env=prompt)
    if cli.interactive:
        words = (
            f"In run {run}. Nothing is kept" if run else "In the jail. Changes become a proposal"
        )
        cli.stderr.line((f"{words} when you leave with `exit` or Ctrl-D.", "dim"))
    if run is None:
        return execute.execute(cli, _BASH, streams)
    return execute.try_in(cli, run, _BASH, streams, step=step, merged=merged)
