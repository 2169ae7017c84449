"""The options that say who plays the model, and seeing an agent's run to its end."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output import report
from shepherd_ls.cli.output.live import follow
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.plainfile import decode

if TYPE_CHECKING:
    from shepherd_ls import Scripted
    from shepherd_ls.runtime.run import Run

Script = Annotated[
    str | None, typer.Option(metavar="FILE", help="JSON turns that stand in for the model.")
]
Model = Annotated[
    str | None, typer.Option(metavar="ID", help="Use this model and not the one in the settings.")
]
WaitForApproval = Annotated[
    bool,
    typer.Option(
        "--wait-for-approval",
        help="With no terminal to ask at, wait for `approve` or `deny` instead of refusing.",
    ),
]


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


def scripted(cli: Invocation, file: str | None) -> Scripted | None:
    if file is None:
        return None
    from shepherd_ls import Scripted

    return Scripted(read_script(cli, file))


def see_through(cli: Invocation, run: Run) -> int:
    """Wait for a run, say how it ended, and give the exit status."""
    interrupted = follow(cli, run)
    shown = report.conclude(cli, run)
    if shown["error"]:
        cli.fail(shown["error"])
    if interrupted:
        raise KeyboardInterrupt
    return 0 if shown["status"] == "done" and shown["diverged_at"] is None else 1
