"""Deciding on a proposal, and saying what that did."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.cli.output import report
from shepherd_ls.cli.output.wording import count, some
from shepherd_ls.runtime.errors import ConflictError
from shepherd_ls.runtime.trace import payloads

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.merge.file_status import Resolve
    from shepherd_ls.runtime.run import Run


def accept_into_files(
    cli: Invocation,
    name: str,
    paths: Sequence[str] | None = None,
    hunks: Sequence[str] = (),
    resolve: Resolve | None = None,
) -> None:
    run = cli.workspace.get(name)
    with deciding(cli, run, "Nothing was accepted."):
        plan = run.proposal.accept(named_paths(cli, run, paths), hunks, resolve=resolve)
    for path in plan.held:
        cli.stderr.line(
            (f"{path} runs by itself, so it stays pending. ", "yellow"),
            f"Read it, then name it: shepherd-ls accept {run.id} {shlex.quote(path)}",
        )


@contextmanager
def deciding(cli: Invocation, run: Run, otherwise: str) -> Iterator[None]:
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


def named_paths(cli: Invocation, run: Run, given: Sequence[str] | None) -> list[str]:
    def exists(near: str) -> bool:
        return any(path == near or path.startswith(f"{near}/") for path in run.proposal.paths)

    return [cli.path(path, exists) for path in given or ()]
