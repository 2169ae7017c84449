"""The commands that decide on a proposal. Each runs in its turn."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from shepherd_ls.handlers.apply.commit import may_commit
from shepherd_ls.handlers.apply.turn import Turn
from shepherd_ls.handlers.protocol import arguments
from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.state.editor import Editor
from shepherd_ls.handlers.state.folder import Folder
from shepherd_ls.runtime.errors import UsageError

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.proposal import Plan
    from shepherd_ls.runtime.run import Run

A = TypeVar("A")


def in_turn(decide: Callable[[Turn, A], Awaitable[Json]]) -> Callable[[Editor, A], Awaitable[Json]]:
    async def handler(editor: Editor, given: A) -> Json:
        turn = Turn(editor)
        return await turn.take(lambda: decide(turn, given))

    return handler


@may_commit
@in_turn
async def accept(turn: Turn, given: arguments.Accept) -> Json:
    from shepherd_ls.handlers.apply.accept import carry_out
    from shepherd_ls.runtime.review.sync import sync_commands, sync_sentence

    editor = turn.editor
    folder, run = await editor.folders.find(given.run)
    make = partial(
        run.proposal.plan_accept, *given.chosen(), resolve=given.resolve, moved=given.moved
    )
    done = await carry_out(turn, folder, run, "accept", lambda buffers: make(buffers=buffers))
    if done.held and editor.client.options.hints:
        editor.say(f"Left pending: {', '.join(done.held)}. Accept by name what runs by itself.")
    sync = await off_loop(sync_commands, folder.root, [done])
    advice = sync_sentence(sync) if sync else None
    if advice and editor.client.options.hints:
        editor.say(advice)
    result = await _result(editor, folder, run, done)
    return {**result, "held": list(done.held), "sync": sync, "advice": advice}


@in_turn
async def discard(turn: Turn, given: arguments.Choice) -> Json:
    folder, run = await turn.editor.folders.find(given.run)
    buffers = turn.editor.buffers(folder)
    done = await off_loop(run.proposal.discard, *given.chosen(), buffers=buffers)
    return await _result(turn.editor, folder, run, done)


@in_turn
async def undo(turn: Turn, given: arguments.Undo) -> Json:
    from shepherd_ls.handlers.apply.accept import carry_out

    editor = turn.editor
    if given.run is None:
        await editor.catch_up()
        runs = [
            (folder, seen.run)
            for folder in editor.folders
            for seen in folder.seen.values()
            if seen.summary.updated >= editor.since
        ]
    else:
        runs = [await editor.folders.find(given.run)]
    is_recent = given.run is None or given.recent
    folder, run = await off_loop(_last_decided, runs, editor.since) if is_recent else runs[0]
    make = partial(run.proposal.plan_undo, moved=given.moved)
    done = await carry_out(turn, folder, run, "undo", make)
    return await _result(editor, folder, run, done, "undone")


@in_turn
async def amend(turn: Turn, given: arguments.Amend) -> Json:
    folder, run = await turn.editor.folders.find(given.run)
    buffers = turn.editor.buffers(folder)
    done = await off_loop(
        run.proposal.amend, given.path, given.text, was=given.was, buffers=buffers
    )
    return await _result(turn.editor, folder, run, done)


@in_turn
async def comment(turn: Turn, given: arguments.Comment) -> Json:
    folder, run = await turn.editor.folders.find(given.run)
    await off_loop(run.proposal.comment, given.hunk, given.text, given.index)
    turn.editor.stale.set()
    return await turn.editor.describe(folder, run)


async def _result(
    editor: Editor, folder: Folder, run: Run, done: Plan, key: str = "decided"
) -> Json:
    from shepherd_ls.runtime.review.apply.messages import describe

    editor.stale.set()
    await editor.refresh()
    seen = folder.seen.get(run.id)
    # The refresh has just reviewed a run that changed, which for a large one is half of the work.
    is_fresh = seen and done.step is not None and (seen.summary.head or 0) >= done.step
    shown = (
        editor.located(folder, seen.summary)
        if seen and is_fresh
        else await editor.describe(folder, run)
    )
    step = done.step if done.undoes is None else done.undoes
    decision: Json = {"run": run.id, "kind": done.kind, "step": step}
    decision |= {"files": done.files, "hunks": list(done.hunks)}
    return {
        **shown,
        "message": describe(done),
        key: None if done.step is None else decision,
    }


def _last_decided(runs: list[tuple[Folder, Run]], since: float) -> tuple[Folder, Run]:
    """Older decisions are left alone, so that a key too many cannot reach yesterday's work."""
    found = [
        (step.time, folder, run)
        for folder, run in runs
        if (step := run.proposal.head().decisions.last(run.id)) and step.time >= since
    ]
    if not found:
        raise UsageError("No decision is left to undo. To take back an older one, name its run.")
    _, folder, run = max(found, key=lambda each: each[0])
    return folder, run
