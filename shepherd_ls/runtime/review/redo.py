"""Where an agent is to take up its work again, when the user turns a hunk back with a comment."""

from __future__ import annotations

from typing import NamedTuple

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.review.apply.plan import find_hunk
from shepherd_ls.runtime.review.follow_up_report import on_redo
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.trace import payloads


class Redo(NamedTuple):
    step: int
    """The last step that stays."""
    prompt: str


def plan_redo(proposal: Proposal, hunk: str, comment: str) -> Redo:
    if not comment.strip():
        raise UsageError("The comment is empty. Say what the agent should do differently.")
    changeset = proposal.head().changeset
    key = find_hunk(changeset, hunk)
    change = changeset.by_hunk[key]
    file = proposal.review_file(change.path)
    made = next((each.step for each in (file.hunks if file else ()) if each.id == key), None)
    if made is None:
        raise UsageError(f"No single step made hunk {key}. Comment on it and resume the run.")
    *before, step = proposal.log.chain(made)
    if isinstance(step.payload, payloads.Tool):  # Its request goes with it.
        requests = [each.n for each in before if isinstance(each.payload, payloads.ToolRequest)]
        before = [each for each in before if each.n < max(requests, default=made)]
    cut = next(each for each in change.hunks if each.id == key)
    return Redo(before[-1].n, on_redo(change, cut, comment))
