"""Deciding on a proposal, and saying what that did."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.runtime.errors import CommitError, ConflictError
from shepherd_ls.runtime.review.apply.messages import describe
from shepherd_ls.runtime.review.sync import sync_commands, sync_sentence
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.wording import count

if TYPE_CHECKING:
    from shepherd_ls.runtime.git.commit import Committer
    from shepherd_ls.runtime.review.merge.file_status import Resolve
    from shepherd_ls.runtime.review.proposal import Plan
    from shepherd_ls.runtime.run import Run


def accept_into_files(
    cli: Invocation,
    name: str,
    paths: Sequence[str] | None = None,
    hunks: Sequence[str] = (),
    resolve: Resolve | None = None,
    moved: bool = False,
    committer: Committer | None = None,
) -> Plan:
    run = cli.workspace.get(name)
    with deciding(cli, run, committer) as done:
        if committer:
            committer.check(resolve, moved=moved)
        plan = run.proposal.accept(
            named_paths(cli, run, paths), hunks or None, resolve=resolve, moved=moved
        )
        done.append(plan)
    for path in plan.held:
        cli.stderr.line(
            (f"{path} runs by itself, so it stays pending. ", "yellow"),
            f"Read it, then name it: shepherd-ls accept {run.id} {shlex.quote(path)}",
        )
    return plan


@contextmanager
def deciding(cli: Invocation, run: Run, committer: Committer | None = None) -> Iterator[list[Plan]]:
    """Report the decisions that the block puts in the list, even if it then fails.

    They are not read from the trace, where another process may be adding its own.
    """
    before = run.head or 0
    done: list[Plan] = []
    try:
        yield done
        made = committer.commit() if committer else None
    except BaseException as error:
        for plan in done:
            cli.screen.line(describe(plan))
        if sync := sync_commands(run.workspace.root, done):
            cli.screen.line(sync_sentence(sync))
        if isinstance(error, CommitError) and error.output:
            cli.stderr.lines(error.output)
        if cli.json and isinstance(error, ConflictError):
            cli.emit(run.to_json())  # It shows which hunks conflict.
        raise
    shown = run.summary()
    lines = [describe(plan) for plan in done]
    outcome: dict[str, object] = {"sync": (sync := sync_commands(run.workspace.root, done))}
    if committer:
        lines.append(made.summary if made else committer.NOTHING)
        outcome["committed"] = made and made.to_json()
    if cli.json:
        cli.emit({**shown.to_json(), **outcome, "message": " ".join(lines)})
        return
    steps = (run.log.step(n).payload for n in range(before + 1, (shown.head or 0) + 1))
    effects = [
        f"{it.effect}: {it.state.replace('_', ' ')}. {it.reason}".strip()
        for it in steps
        if isinstance(it, payloads.Effect) and it.state in ("undone", "undo_failed")
    ]
    if not (made or shown.files or any(plan.step for plan in done)):
        lines = [] if effects else ["No file is changed." if shown.fired else "No changes."]
    for line in (*lines, *effects):
        cli.stdout.line(line)
    if sync:
        cli.stdout.line((sync_sentence(sync), "yellow"))
    states = shown.tally
    left = [f"{count(states['pending'], 'hunk')} pending"] * bool(states["pending"])
    left += [f"{count(states['conflict'], 'hunk')} in conflict"] * bool(states["conflict"])
    if left:
        cli.stdout.line((f"Run {run.id} has {' and '.join(left)}.", "dim"))


def named_paths(cli: Invocation, run: Run, given: Sequence[str] | None) -> list[str] | None:
    def exists(near: str) -> bool:
        return any(path == near or path.startswith(f"{near}/") for path in run.proposal.paths)

    return [cli.path(path, exists) for path in given] if given else None
