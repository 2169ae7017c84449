"""Commands that decide on a proposal."""

from __future__ import annotations

import os
from typing import Annotated, Literal

import typer

from shepherd_ls.cli.commands.accept import accept_into_files, deciding, named_paths
from shepherd_ls.cli.commands.pick_hunks import pick
from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.parameters import HunkName, Hunks, RunName
from shepherd_ls.runtime.errors import UsageError

Paths = Annotated[
    list[str] | None, typer.Argument(metavar="PATH", help="Only these files or folders.")
]

Moved = Annotated[
    bool, typer.Option("--moved", help="A file that is gone is the one that the conflict guessed.")
]


def _on_conflict(name: str, help: str) -> object:
    return typer.Option(name, help=help, rich_help_panel="Where you changed the same lines")


def accept(
    ctx: typer.Context,
    name: RunName,
    paths: Paths = None,
    hunk: Hunks = None,
    patch: Annotated[bool, typer.Option("--patch", "-p", help="Ask about each hunk.")] = False,
    clean: Annotated[bool, _on_conflict("--clean", "Leave those hunks; accept the rest.")] = False,
    theirs: Annotated[bool, _on_conflict("--theirs", "Take the agent's lines.")] = False,
    markers: Annotated[bool, _on_conflict("--markers", "Write conflict markers.")] = False,
    moved: Moved = False,
    commit: Annotated[
        bool, typer.Option("--commit", help="Then commit the accepted hunks, and nothing else.")
    ] = False,
    message: Annotated[
        str | None,
        typer.Option("--message", "-m", metavar="TEXT", help="In place of the agent's message."),
    ] = None,
    no_verify: Annotated[
        bool, typer.Option("--no-verify", help="Commit without your checking hooks.")
    ] = False,
) -> None:
    """Write a proposal, or part of it, into your files.

    It merges with what you have edited since. On a conflict nothing is written, and the exit
    status is 3. A file that runs by itself, such as `.envrc`, is accepted only if you name it.
    """
    cli = Invocation.of(ctx)
    ways: dict[Literal["clean", "theirs", "markers"], bool]
    ways = {"clean": clean, "theirs": theirs, "markers": markers}
    chosen = [way for way, given in ways.items() if given]
    if len(chosen) + patch > 1:
        raise UsageError("Give only one of --patch, --clean, --theirs and --markers.")
    if patch and moved:
        raise UsageError("--patch asks about a guessed move itself. Leave out --moved.")
    if not commit and (message is not None or no_verify):
        raise UsageError("--message and --no-verify are for a commit. Give --commit too.")
    run, committer = cli.workspace.get(name), None
    if commit:
        named = named_paths(cli, run, paths)
        committer = run.committer(named, hunk or None, message=message, verify=not no_verify)
    if not patch:
        resolve = next(iter(chosen), None)
        accept_into_files(cli, run.id, paths, hunk or (), resolve, moved, committer)
        return
    with deciding(cli, run, committer) as done:
        pick(cli.screen, run, named_paths(cli, run, paths) or (), hunk or (), done)


def discard(ctx: typer.Context, name: RunName, paths: Paths = None, hunk: Hunks = None) -> None:
    """Turn down a proposal, or part of it."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    with deciding(cli, run) as done:
        done.append(run.proposal.discard(named_paths(cli, run, paths), hunk or None))


def amend(
    ctx: typer.Context,
    name: RunName,
    path: Annotated[str, typer.Argument(metavar="PATH", help="A file of the proposal.")],
) -> None:
    """Replace the proposed text of a file with stdin. Your own files are not touched."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    named = cli.path(path, run.proposal.paths.__contains__)
    if os.isatty(0):
        cli.stderr.line((f"Type the whole text of {named}, then Ctrl-D.", "dim"))
    with deciding(cli, run) as done:
        done.append(run.proposal.amend(named, cli.read("-", "text")))


def undo(ctx: typer.Context, name: RunName, moved: Moved = False) -> None:
    """Take back the last accept, discard or amendment, keeping your later edits."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    with deciding(cli, run) as done:
        done.append(run.proposal.undo(moved=moved))


def comment(
    ctx: typer.Context,
    name: RunName,
    hunk: HunkName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What should be different.")],
    replace: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="In place of its Nth comment. No text removes that."),
    ] = None,
) -> None:
    """Comment on a hunk, for the agent to read on `resume`."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    run.proposal.comment(hunk, text, None if replace is None else replace - 1)
    if cli.json:
        cli.emit(run.to_json())
    elif text.strip():
        cli.stdout.line(f"Commented on hunk {hunk}. To send it: shepherd-ls resume {run.id}")
    else:
        cli.stdout.line(f"Removed comment {replace} of hunk {hunk}.")
