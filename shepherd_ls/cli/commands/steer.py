"""Commands that continue, turn back or answer a run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from shepherd_ls.cli.commands.agent_options import (
    AgentName,
    Detach,
    Images,
    Model,
    ProviderName,
    Script,
    WaitForApproval,
    chosen,
    image_paths,
    pairs,
    refuse_loose_words,
    see_through,
    watching,
)
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output import report
from shepherd_ls.cli.output.live import Narrator
from shepherd_ls.cli.parameters import HunkName, RunName, StepNumber, complete_task
from shepherd_ls.runtime.trace.details import ASK_USER
from shepherd_ls.runtime.trace.reverts import last_move

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. The agent is told.")]


def resume(
    ctx: typer.Context,
    name: RunName,
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="What to do next.")] = None,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="TASK", help="Go on under this task's grants.", autocompletion=complete_task
        ),
    ] = None,
    arg: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="An argument of that task. Repeatable.")
    ] = None,
    image: Images = None,
    script: Script = None,
    provider: ProviderName = None,
    model: Model = None,
    agent: AgentName = None,
    wait_for_approval: WaitForApproval = False,
    detach: Detach = False,
) -> int:
    """Continue a run that was cut short, or follow up with a prompt.

    A follow-up sees today's files, and is told which hunks you accepted, discarded or commented on.
    After a plan from `run ask`, `--task edit` has the agent go ahead.
    """
    cli = Invocation.of(ctx)
    refuse_loose_words(ctx)
    run = cli.workspace.get(name).resume(
        prompt,
        task=task,
        args=pairs("--arg", "K=V", arg),
        images=image_paths(image),
        provider=chosen(cli, script, provider),
        model=model,
        agent=agent,
        wait=False,
        **watching(cli, detach=detach, wait_for_approval=wait_for_approval),
    )
    return see_through(cli, run, detach=detach)


def redo(
    ctx: typer.Context,
    name: RunName,
    hunk: HunkName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What should be different.")],
    script: Script = None,
    provider: ProviderName = None,
    model: Model = None,
    agent: AgentName = None,
    wait_for_approval: WaitForApproval = False,
    detach: Detach = False,
) -> int:
    """Take back the step that made a hunk and all after it, and go on with a comment."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name).redo(
        hunk,
        text,
        provider=chosen(cli, script, provider),
        model=model,
        agent=agent,
        wait=False,
        **watching(cli, detach=detach, wait_for_approval=wait_for_approval),
    )
    return see_through(cli, run, detach=detach)


def fork(
    ctx: typer.Context,
    name: RunName,
    step: StepNumber,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Guidance for the new run.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Put `--prompt` in place of your prompt at that step.")
    ] = False,
    image: Images = None,
    script: Script = None,
    provider: ProviderName = None,
    model: Model = None,
    agent: AgentName = None,
    wait_for_approval: WaitForApproval = False,
    detach: Detach = False,
) -> int:
    """Start a new run from just after a step."""
    cli = Invocation.of(ctx)
    refuse_loose_words(ctx)
    run = cli.workspace.get(name).fork(
        step,
        prompt,
        replace=replace,
        images=image_paths(image),
        provider=chosen(cli, script, provider),
        model=model,
        agent=agent,
        wait=False,
        **watching(cli, detach=detach, wait_for_approval=wait_for_approval),
    )
    return see_through(cli, run, detach=detach)


def revert(ctx: typer.Context, name: RunName, step: StepNumber, reason: Reason = "") -> None:
    """Move a run back to just after a step, leaving your files alone."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name).revert(step, reason)
    if not cli.json:
        move = last_move(run.log, step)
        cli.stdout.line(f"Reverted to just after step {step}. {move.words(done=True)}")
        cli.stdout.line((f"Go back with `shepherd-ls revert {run.id} {move.back}`.", "dim"))
    report.conclude(cli, run, result=False)


def replay(
    ctx: typer.Context,
    name: RunName,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="On today's files, to renew a stale proposal.")
    ] = False,
) -> int:
    """Repeat a run's tool calls with no model, and say where they differ."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name).replay(refresh=refresh, wait=False, listener=Narrator(cli.screen))
    return see_through(cli, run)


def note(
    ctx: typer.Context,
    name: RunName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What to tell it.")],
) -> None:
    """Tell a running agent something before its next turn."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    run.note(text)
    _confirm(cli, run, f"Sent the note to run {run.id}.")


def answer(
    ctx: typer.Context,
    name: RunName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Your answer.")],
) -> None:
    """Reply to the question that a run's agent waits on."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name).answer(text)
    _confirm(cli, run, f"Answered run {run.id}.")


def rename(
    ctx: typer.Context,
    name: RunName,
    title: Annotated[str, typer.Argument(metavar="TITLE", help="What to call it.")],
) -> None:
    """Give a run another title."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name).rename(title)
    _confirm(cli, run, f"Renamed run {run.id}.")


def approve(ctx: typer.Context, name: RunName) -> None:
    """Let a waiting run do what cannot be undone."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    effect = _asked(run)
    run.approve()
    _confirm(cli, run, f"Approved {effect} in run {run.id}.")


def deny(ctx: typer.Context, name: RunName, reason: Reason = "") -> None:
    """Refuse what a waiting run asks for, or leave its question to it. The run goes on."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    effect = _asked(run)
    run.deny(reason)
    done = "Left the question to the agent" if effect == ASK_USER else f"Denied {effect}"
    _confirm(cli, run, f"{done} in run {run.id}.")


def undo_effects(ctx: typer.Context, name: RunName) -> int:
    """Call the undos that a reverted or discarded run still owes, failed ones included."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    owed = run.undo_effects()
    _confirm(cli, run, " ".join(owed) or f"Run {run.id} owes no undo.")
    return 1 if owed else 0


def stop(ctx: typer.Context, name: RunName) -> None:
    """Stop a run. Its work so far stays as a proposal."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    run.stop()
    report.conclude(cli, run, result=False)


def _asked(run: Run) -> str:
    waiting = run.summary().waiting
    return waiting["effect"] if waiting else "the effect"


def _confirm(cli: Invocation, run: Run, words: str) -> None:
    if cli.json:
        cli.emit(run.to_json())
    else:
        cli.stdout.line(words)
