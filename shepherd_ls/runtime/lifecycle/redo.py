"""Having the agent do its work again from the step that made a hunk."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.review.redo import plan_redo
from shepherd_ls.runtime.trace.details import ACTIVE


class Revertible(Protocol):
    @property
    def proposal(self) -> Proposal: ...

    def revert(self, step: int, reason: str = "") -> object: ...


def redo(run: Revertible, hunk: str, comment: str, resume: Callable[[str], object]) -> None:
    """A live agent goes on by itself after a revert. One that has ended needs a follow-up."""
    step, prompt = plan_redo(run.proposal, hunk, comment)
    record = run.proposal.log.record()
    if record.status in ACTIVE:
        run.revert(step, prompt)
        return
    run.revert(step)
    try:
        resume(prompt)
    except ShepherdError:  # With no agent to do the work again, the user keeps what they had.
        run.revert(record.head or 0)
        with run.proposal.log.editing() as details:
            details.result = record.details.result
        raise
