"""Commands that start something in the jail."""

from __future__ import annotations

import os
from typing import Annotated, Any

import typer

from shepherd_ls.cli.attachment import Attachment
from shepherd_ls.cli.commands import execute
from shepherd_ls.cli.commands.agent_options import (
    Detach,
    Images,
    Model,
    ProviderName,
    WaitForApproval,
    image_paths,
    pairs,
    read_script,
    refuse_loose_words,
    see_through,
    watching,
)
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.parameters import AtStep, Here, Hunks, Merged, RunName, Tty, complete_task
from shepherd_ls.runtime.driver.options import GuardOptions, RunOptions
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.plainfile import decode

Command = Annotated[
    list[str], typer.Argument(metavar="COMMAND", help="The program and its arguments, after `--`.")
]


def _supervision(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Supervision", **more)


def run(
    ctx: typer.Context,
    task: Annotated[
        str | None,
        typer.Argument(
            metavar="TASK",
            help="One of those that `tasks` lists. By default, `edit`.",
            autocompletion=complete_task,
        ),
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What to do; `-` reads it from stdin.")
    ] = None,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="An argument of the task. Repeatable.")
    ] = None,
    bind: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=DIR", help="The folder of one of its repositories. Repeatable."),
    ] = None,
    script: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="JSON turns that stand in for the model. With `--best-of` or `--pair`, one each.",
        ),
    ] = None,
    image: Images = None,
    provider: ProviderName = None,
    model: Model = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="One of `shepherd-ls agents`. With `--best-of` or `--pair`, it may be one each.",
        ),
    ] = None,
    wait_for_approval: WaitForApproval = False,
    detach: Detach = False,
    protect: Annotated[
        list[str] | None, _supervision("GLOB", "Revert a step that changes these. Repeatable.")
    ] = None,
    max_bytes: Annotated[
        int | None, _supervision("N", "Revert a step that takes the changes past this size.")
    ] = None,
    guard: Annotated[
        str | None, _supervision("COMMAND", "Revert a step after which this stops passing.")
    ] = None,
    supervise: Annotated[
        str | None, _supervision("TEXT", "Have a second model watch the steps for this.")
    ] = None,
    supervisor: Annotated[
        str | None, _supervision("NAME", "Use this supervisor from `host.py`.")
    ] = None,
    effect: Annotated[
        list[str] | None, _supervision("NAME", "Offer this effect from `host.py`. Repeatable.")
    ] = None,
    best_of: Annotated[
        int | None, _supervision("N", "Make N attempts, and propose the best by `--check`.")
    ] = None,
    pair: Annotated[
        list[str] | None,
        _supervision("TEXT", "Give it twice: two workers' prompts. Their work is merged."),
    ] = None,
    check: Annotated[
        str | None, _supervision("COMMAND", "What `--best-of` and `--pair` must make pass.")
    ] = None,
) -> int:
    """Have an agent do a task in the jail, and propose its changes.

    `shepherd-ls run --prompt "fix the failing test"`

    `shepherd-ls run fix-tests --arg command="pytest -q" --protect "tests/**"`

    Ctrl-C stops the run and keeps its work. With `--detach` it outlives this terminal.
    """
    cli = Invocation.of(ctx)
    refuse_loose_words(ctx)
    scripts, args = script or [], pairs("--arg", "K=V", arg)
    if prompt == "-":
        prompt = decode(cli.read("-", "prompt"), "The prompt")
    if task in (None, "edit", "ask") and not ((prompt or "").strip() or scripts or pair or args):
        raise UsageError("Say what to do with --prompt TEXT, or name one of `shepherd-ls tasks`.")
    bindings = {
        name: cli.path(os.path.expanduser(folder), lambda near: (cli.root / near).is_dir())
        for name, folder in pairs("--bind", "NAME=DIR", bind).items()
    }
    options = RunOptions(
        task=task,
        prompt=prompt,
        images=image_paths(image),
        args=args,
        bindings=bindings,
        provider=provider,
        model=model,
        agents=agent,
        effects=effect,
        guard=GuardOptions(protect, max_bytes, guard),
        supervise=supervise,
        supervisor=supervisor,
        best_of=best_of,
        pair=pair,
        check=check,
        scripts=[read_script(cli, file) for file in scripts],
    )
    how = watching(cli, detach=detach, wait_for_approval=wait_for_approval)
    spec = options.spec(cli.root, attended=how["attended"])
    here = cli.current_folder
    context = {"folder": str(here.relative_to(cli.root))} if cli.root in here.parents else None
    started = cli.workspace.launch(spec, context=context, listener=how["listener"], detach=detach)
    if not detach and (wait_for_approval or not cli.json):
        cli.screen.line((f"Started run {started.id}", "dim"))
    return see_through(cli, started, detach=detach)


def exec_(ctx: typer.Context, command: Command, tty: Tty = False, here: Here = False) -> int:
    """Run any command in the jail, and propose its changes.

    `shepherd-ls exec -- ruff format .`

    It runs in the workspace's folder, and gets your input. The exit status is the command's, or 125
    if it could not run.
    """
    cli = Invocation.of(ctx)
    return execute.execute(cli, command, Attachment(cli, tty=tty, here=here))


def try_(
    ctx: typer.Context,
    name: RunName,
    command: Command,
    step: AtStep = None,
    hunk: Hunks = None,
    merged: Merged = False,
    buffers: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="With `--merged`: unsaved text, as JSON by path."),
    ] = None,
    tty: Tty = False,
    here: Here = False,
) -> int:
    """Run a command inside a proposal, and keep nothing.

    `shepherd-ls try latest -- pytest -q`

    The exit status is the command's, or 125 if it could not run.
    """
    cli = Invocation.of(ctx)
    streams = Attachment(cli, tty=tty, here=here)
    return execute.try_in(
        cli, name, command, streams, step=step, hunks=hunk, merged=merged, buffers=buffers
    )
