"""The options that say who plays the model, and seeing an agent's run to its end."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output import report
from shepherd_ls.cli.output.live import Narrator, follow
from shepherd_ls.runtime.driver.options import provider_of
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.plainfile import decode

if TYPE_CHECKING:
    from shepherd_ls import Scripted
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.settings import Service
    from shepherd_ls.runtime.trace.events import Listener

Script = Annotated[
    str | None, typer.Option(metavar="FILE", help="JSON turns that stand in for the model.")
]
Model = Annotated[
    str | None, typer.Option(metavar="ID", help="Use this model and not the one in the settings.")
]
AgentName = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Use this one of `shepherd-ls agents`."),
]
Images = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="Show the model this image. Repeatable.")
]
ProviderName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Use this service: anthropic, openai, bedrock, vertex or foundry."
    ),
]
Detach = Annotated[
    bool, typer.Option("--detach", help="Return at once. The run goes on in the background.")
]
WaitForApproval = Annotated[
    bool,
    typer.Option(
        "--wait-for-approval",
        help="With no terminal to ask at, wait for `approve`, `deny` or `answer`.",
    ),
]


def refuse_loose_words(ctx: typer.Context) -> None:
    """Other agents take a prompt as an argument, so users type one here too."""
    if ctx.args:
        raise UsageError(
            f"`{ctx.info_name}` has no place for {' '.join(ctx.args)!r}. "
            'To give instructions, use --prompt "TEXT".'
        )


def read_script(cli: Invocation, file: str) -> list[Any]:
    """A script's turns, known to be well formed."""
    from shepherd_ls import Scripted

    try:
        turns: list[Any] = json.loads(decode(cli.read(file, "script"), file))
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"The script {file} is not valid JSON: {error}. "
            'Write one array, as in [{"text": "Done."}].'
        ) from error
    try:
        Scripted(turns)
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from error
    return turns


def image_paths(files: list[str] | None) -> list[str]:
    """A file is looked for here first, and else in the workspace."""
    return [os.path.abspath(file) if os.path.lexists(file) else file for file in files or ()]


def pairs(option: str, form: str, given: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in given or ():
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise UsageError(f"{option} takes {form}, not {pair!r}.")
        if name in found:
            raise UsageError(f"{option} names {name} twice. Keep one; write a list as JSON.")
        found[name] = value
    return found


def chosen(cli: Invocation, script: str | None, service: str | None) -> Scripted | Service | None:
    return provider_of(None if script is None else read_script(cli, script), service)


class Watching(TypedDict):
    listener: Listener | None
    attended: bool
    detach: bool


def watching(cli: Invocation, *, detach: bool, wait_for_approval: bool) -> Watching:
    """How this terminal attends a run. A detached one waits for approval from anywhere."""
    return {
        "listener": None if detach else Narrator(cli.screen),
        "attended": detach or cli.interactive or wait_for_approval,
        "detach": detach,
    }


def see_through(cli: Invocation, run: Run, *, detach: bool = False) -> int:
    """Wait for a run, say how it ended, and give the exit status."""
    if detach:
        if cli.json:
            cli.emit(run.to_json())
        else:
            cli.stdout.line(f"Run {run.id} goes on in the background.")
            cli.stdout.line((f"Follow it with `shepherd-ls attach {run.id}`.", "dim"))
        return 0
    interrupted = follow(cli, run)
    status = exit_status(cli, run)
    if interrupted:
        raise KeyboardInterrupt
    return status


def exit_status(cli: Invocation, run: Run) -> int:
    """Say how a run ended."""
    shown = report.conclude(cli, run)
    if shown.error:
        cli.fail(shown.error)
    return 0 if shown.status == "done" and shown.diverged_at is None else 1
