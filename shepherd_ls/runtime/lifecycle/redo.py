"""Having the agent do its work again from the step that made a hunk."""

from __future__ import annotations

from collections.abc import Callable

from shepherd_ls.runtime.errors import ShepherdError, UsageError
from shepherd_ls.runtime.lifecycle import control
from shepherd_ls.runtime.lifecycle.project import LocalRun
from shepherd_ls.runtime.review.redo import plan_redo
from shepherd_ls.runtime.trace.details import ACTIVE


def redo(local: LocalRun, hunk: str, comment: str, resume: Callable[[str], object]) -> None:
    """A live agent goes on by itself after a revert. One that has ended needs a follow-up."""
    log, (step, prompt) = local.log, plan_redo(local.proposal, hunk, comment)
    record = log.record()
    is_live = record.status in ACTIVE
    if is_live and not record.details.takes_notes:
        raise UsageError(f"Run {log.id} has no agent to read a comment. Wait for it to end.")
    control.revert(local, step, prompt if is_live else "")
    if is_live and (log.record().status in ACTIVE or log.chain()[-1].kind != "revert"):
        return
    try:
        resume(prompt)
    except ShepherdError:  # With no agent to do the work again, the user keeps what they had.
        control.revert(local, record.head or 0, "")
        with log.editing() as details:
            details.result = record.details.result
        raise
