"""Commands that decide on a proposal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from shepherd_ls.cli import report
from shepherd_ls.cli.invocation import Hunks, Invocation, RunName
from shepherd_ls.cli.wording import count, some
from shepherd_ls.runtime.errors import ConflictError, UsageError
from shepherd_ls.runtime.trace import payloads

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

Paths = Annotated[
    list[str] | None, typer.Argument(metavar="[PATH]...", help="Only these files or folders.")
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
    run = cli.workspace.get(name)
    named, held = _paths(cli, run, paths), list[str]()
    with _deciding(cli, run, "Nothing was accepted."):
        if patch:
            from shepherd_ls.cli.picking import pick

            pick(cli.screen, run, named, hunk or ())
        else:
            held += run.proposal.accept(named, hunk or (), resolve=next(iter(chosen), None)).held
    for path in held:
        cli.stderr.line(
            (f"{path} runs by itself, so it stays pending. ", "yellow"),
            f"Read it, then name it: shepherd-ls accept {run.id} {_quoted(path)}",
        )


def discard(ctx: typer.Context, name: RunName, paths: Paths = None, hunk: Hunks = None) -> None:
    """Turn down a proposal, or part of it."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    with _deciding(cli, run, "Nothing was left to discard."):
        run.proposal.discard(_paths(cli, run, paths), hunk or ())


def undo(ctx: typer.Context, name: RunName) -> None:
    """Take back the last accept or discard, keeping your later edits."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    with _deciding(cli, run, "Nothing was left to undo."):
        run.proposal.undo()


def comment(
    ctx: typer.Context,
    name: RunName,
    hunk: Annotated[str, typer.Argument(metavar="HUNK", help="Its id, as `show` gives it.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What should be different.")],
) -> None:
    """Comment on a hunk, for the agent to read on `resume`."""
    cli = Invocation.of(ctx)
    run = cli.workspace.get(name)
    with _deciding(cli, run, "Nothing was recorded."):
        run.proposal.comment(hunk, text)


@contextmanager
def _deciding(cli: Invocation, run: Run, otherwise: str) -> Iterator[None]:
    """Report the steps that the block adds to the run, and what is then left."""
    before = run.head
    try:
        yield
    except ConflictError:
        if cli.json:
            cli.emit(run.to_json())  # It shows which hunks conflict.
        raise
    shown = run.to_json()
    if cli.json:
        cli.emit(shown)
        return
    numbers = range(0 if before is None else before + 1, (shown["head"] or 0) + 1)
    news = [words for n in numbers if (words := _news(run, run.log.step(n).payload))]
    for words in news or [otherwise if shown["files"] else "No changes."]:
        cli.stdout.line(words)
    states = report.tally(shown)
    left = [f"{count(states['pending'], 'hunk')} pending"] * bool(states["pending"])
    left += [f"{count(states['conflict'], 'hunk')} in conflict"] * bool(states["conflict"])
    if left:
        cli.stdout.line((f"Run {run.id} has {' and '.join(left)}.", "dim"))


def _news(run: Run, it: payloads.Payload) -> str | None:
    match it:
        case payloads.Accept() | payloads.Discard():
            verb = "Accepted" if isinstance(it, payloads.Accept) else "Discarded"
            return f"{verb} {count(len(it.hunks), 'hunk')} in {some(it.files, 5)}."
        case payloads.Undo():
            what = run.log.step(it.of).kind
            return f"Undid the {what} of {count(len(it.hunks), 'hunk')} in {some(it.files, 5)}."
        case payloads.Comment():
            return f"Commented on {it.path}. To send it: shepherd-ls resume {run.id}"
        case payloads.Effect(state="undone" | "undo_failed"):
            return f"{it.effect}: {it.state.replace('_', ' ')}. {it.reason}".strip()
    return None


def _paths(cli: Invocation, run: Run, given: list[str] | None) -> list[str]:
    def exists(near: str) -> bool:
        return any(path == near or path.startswith(f"{near}/") for path in run.proposal.paths)

    return [cli.path(path, exists) for path in given or ()]


def _quoted(path: str) -> str:
    import shlex

    return shlex.quote(path)
