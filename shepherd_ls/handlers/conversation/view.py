"""A run's conversation, or the part of it that a client lacks."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from shepherd_ls.handlers.conversation.fold import Fold
from shepherd_ls.handlers.conversation.items import Conversation, Item, Mode, action
from shepherd_ls.handlers.conversation.tail import tail_of
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.details import ASK_USER
from shepherd_ls.runtime.trace.log import Record
from shepherd_ls.runtime.trace.step import Step, call_of

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.summary import Summary

_PLACEHOLDERS: dict[Mode, str] = {
    "note": "Add a note, which the agent reads before its next turn",
    "answer": "Answer the question",
    "follow_up": "Follow up",
    "none": "This run has no agent. You can follow up when it has ended",
}


def mode_of(record: Record) -> Mode:
    """What the user's next words are to this run."""
    asked = record.details.waiting
    if record.status == "waiting" and asked and asked["effect"] == ASK_USER:
        return "answer"
    if record.status in ("running", "waiting"):
        return "note" if record.details.takes_notes else "none"
    return "follow_up"


def conversation(run: Run, summary: Summary, since: int, folder: str) -> Conversation:
    """It shows the run as of `summary`, so that the items and the tail agree."""
    log = run.log
    chain = [] if summary.head is None else log.chain(summary.head)
    steps = log.steps_until(summary.head)
    fold = Fold(log, steps)
    reset = not since or since > len(steps) or any(s.kind == "revert" for s in steps[since:])
    # A wait begins and ends with no step, so the items that it shows on are sent every time.
    restless = {each.id for each in _mark_waiting(fold, summary)}
    mode = mode_of(log.record())
    return Conversation(
        run=run.id,
        cursor=len(steps),
        reset=reset,
        settled=max((s.n for s in steps if not isinstance(s.payload, p.OUTSIDE)), default=-1),
        items=[
            item
            for key, item in fold.items.items()
            if reset or fold.touched[key] >= since or key in restless
        ],
        tail=tail_of(run, summary, chain, folder),
        mode=mode,
        placeholder=_PLACEHOLDERS[mode],
        elapsed=_elapsed(summary, steps),
        task=(call_of(chain) or {}).get("name", summary.task),
    )


def _mark_waiting(fold: Fold, summary: Summary) -> list[Item]:
    calls, approval = fold.unfinished, fold.undecided
    if not summary.active:
        for item in calls:
            item.state, item.outcome = "", item.outcome or "not finished"
    elif summary.waiting and summary.waiting["effect"] == ASK_USER:
        for item in [each for each in calls if each.kind == "question"][-1:]:
            options = summary.waiting["input"].get("options", ())
            item.state, item.tone = "waiting", "warn"
            on: p.Json = {"run": summary.id, "at": item.n}
            item.actions = [action(each, "answer", text=each, **on) for each in options]
            item.actions.append(action("Let the agent decide", "deny", **on))
    elif summary.waiting and approval:
        approval.state = "waiting"
        approval.actions = [
            action("Approve", "approve", primary=True, run=summary.id, at=approval.n),
            action("Deny", "deny", field="prompt", run=summary.id, at=approval.n),
        ]
    return [*calls, *([approval] if approval else [])]


def _elapsed(summary: Summary, steps: list[Step]) -> float:
    """The time of the run's own turns and calls, and of the one under way; not the user's."""
    own = [step for step in steps if step.run == summary.id]
    seconds: float = sum(getattr(s.payload, "seconds", 0.0) for s in own if s.tool != ASK_USER)
    if summary.ranking and not seconds and own:  # Its attempts did the work, up to the merge.
        seconds = next((s.time for s in own if s.kind == "note"), own[0].time) - own[0].time
    if summary.status == "running":
        seconds += time.time() - max([summary.created, *(step.time for step in own[-1:])])
    return round(seconds, 1)
