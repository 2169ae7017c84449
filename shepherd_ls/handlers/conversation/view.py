"""A run's conversation, or the part of it that a client lacks."""

from __future__ import annotations

import threading
import time
from copy import copy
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
    "note": "Add a note for the agent's next turn",
    "answer": "Answer the question",
    "follow_up": "What should the agent do next?",
    "none": "Follow up when the command has ended",
}
_KEPT = 4
_folds: dict[Run, Fold] = {}
"""Those of the runs that were last asked for, so that each step is folded once."""
_mutex = threading.Lock()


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
    reset = not since or not _follows(steps, since)
    with _mutex:
        fold = _folds.pop(run, None)
        fold = _folds[run] = fold if fold and _follows(steps, fold.length) else Fold(log)
        if len(_folds) > _KEPT:
            del _folds[next(iter(_folds))]
        fold.extend(steps)
        # A wait begins and ends with no step, so the items that it shows on are sent every time.
        restless = {each.id: each for each in _marked(fold, summary)}
        items = [
            restless.get(key) or copy(item)
            for key, item in fold.items.items()
            if reset or fold.touched[key] >= since or key in restless
        ]
    mode = mode_of(log.record())
    return Conversation(
        run=run.id,
        cursor=len(steps),
        reset=reset,
        settled=next((s.n for s in reversed(steps) if not isinstance(s.payload, p.OUTSIDE)), -1),
        items=items,
        tail=tail_of(run, summary, chain, folder),
        mode=mode,
        placeholder=_PLACEHOLDERS[mode],
        elapsed=_elapsed(summary, steps, has_attempts=bool(log.attempts())),
        task=(call_of(chain) or {}).get("name", summary.task),
    )


def _follows(steps: list[Step], held: int) -> bool:
    """Whether the steps only add to the first `held` of them."""
    return held <= len(steps) and not any(step.kind == "revert" for step in steps[held:])


def _marked(fold: Fold, summary: Summary) -> list[Item]:
    """Copies of the items that are still open, as the run's status makes them."""
    calls, approval = list(map(copy, fold.unfinished)), copy(fold.undecided)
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


def _elapsed(summary: Summary, steps: list[Step], *, has_attempts: bool) -> float:
    """The time of the run's own turns and calls, and of the one under way; not the user's."""
    own = [step for step in steps if step.run == summary.id]
    # Attempts do the work up to the first merge, which is a note.
    merge = next((at for at, s in enumerate(own) if s.kind == "note"), 0) if has_attempts else 0
    later = own[merge:]
    seconds: float = sum(getattr(s.payload, "seconds", 0.0) for s in later if s.tool != ASK_USER)
    if merge:
        seconds += own[merge].time - own[0].time
    if summary.status == "running":
        seconds += time.time() - max([summary.created, *(s.time for s in own if s.kind != "retry")])
    return round(seconds, 1)
