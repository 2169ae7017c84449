"""What the user has said about a run's hunks, folded from its trace."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from shepherd_ls.runtime.review.hunks.cut import Hunk
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.step import Step

FINAL_AFTER = 24 * 3600
"""Seconds after which an accept holds whatever the file says, so old runs cost no disk reads."""


class Accepted(NamedTuple):
    step: int
    time: float
    overrode: str | None
    """The digest of the user's file, if the accept resolved a conflict with it."""
    files: Sequence[str] = ()
    """All that the accept wrote."""


class Decisions:
    """Those that bear on the proposal at step `at`; by default, the last.

    A follow-up starts a new round on a new base, and each decision belongs to the round that it
    was made in. A revert leaves decisions standing: they happened outside the jail.
    """

    def __init__(self, steps: Sequence[Step], at: int | None = None) -> None:
        self.accepted: dict[str, Accepted] = {}
        self.comments: dict[str, tuple[str, ...]] = {}
        self.unwanted: dict[str, str] = {}
        """Hunks discarded in earlier rounds: each fingerprint, with the id that it had then."""
        self._discarded: set[str] = set()
        self._steps = steps
        self._undone: dict[int, set[str]] = {}
        rounds: list[int] = []
        for step in steps:
            above = 0 if step.parent is None else rounds[step.parent]
            rounds.append(step.n if isinstance(step.payload, payloads.FollowUp) else above)
            if isinstance(step.payload, payloads.Undo):
                self._undone.setdefault(step.payload.of, set()).update(step.payload.hunks)
        self.round = rounds[-1 if at is None else at] if steps else 0
        """The step that began the round."""
        work = (
            step.n for step in reversed(steps) if not isinstance(step.payload, payloads.OUTSIDE)
        )
        self.worked = next(work, 0)
        """The run's last step that is not a decision."""
        if steps and isinstance(start := steps[self.round].payload, payloads.FollowUp):
            restored = {
                hunk
                for step in steps[self.round :]
                if isinstance(step.payload, payloads.Undo)
                and step.payload.of < self.round
                and isinstance(steps[step.payload.of].payload, payloads.Discard)
                for hunk in step.payload.hunks
            }
            marks = (mark.split(":", 1) for mark in start.discarded)
            self.unwanted = {mark: hunk for hunk, mark in marks if hunk not in restored}
        for step in steps:
            if rounds[made_on(step)] == self.round:
                self._fold(step)

    def _fold(self, step: Step) -> None:
        match step.payload:
            case payloads.Accept(hunks=hunks, files=files, details=details):
                kept = details.get("kept", ())
                overrode = {hunk: each["digest"] for each in kept for hunk in each["hunks"]}
                for hunk in hunks:
                    # An undone accept also ends any earlier one that the editor had taken back.
                    self.accepted.pop(hunk, None)
                for hunk in self.in_force(step):
                    self.accepted[hunk] = Accepted(step.n, step.time, overrode.get(hunk), files)
                    self._discarded.discard(hunk)
            case payloads.Discard():
                for hunk in self.in_force(step):
                    self.accepted.pop(hunk, None)
                    self._discarded.add(hunk)
            case payloads.Comment(hunk=hunk, text=text, index=index):
                said = list(self.comments.pop(hunk, ()))
                at = len(said) if index is None else index
                said[at : at + 1] = [text] if text else []
                self.comments |= {hunk: tuple(said)} if said else {}
            case payloads.Amend(heirs=heirs) if step.active:
                for hunk, heir in heirs.items():
                    if moved := self.comments.pop(hunk, None):
                        self.comments[heir] = (*self.comments.get(heir, ()), *moved)

    def is_discarded(self, hunk: Hunk) -> bool:
        return hunk.id in self._discarded or (
            hunk.fingerprint in self.unwanted and hunk.id not in self.accepted
        )

    def final(self) -> set[str]:
        limit = time.time() - FINAL_AFTER
        return {hunk for hunk, accepted in self.accepted.items() if accepted.time < limit}

    def in_force(self, step: Step) -> list[str]:
        """The hunks of an accept or a discard that no undo has taken back."""
        if not isinstance(step.payload, payloads.Accept | payloads.Discard):
            return []
        undone = self._undone.get(step.n, ())
        return [hunk for hunk in step.payload.hunks if hunk not in undone]

    def last(self, run: str) -> Step | None:
        """The step that an undo takes back. What a fork inherited is its parent's to undo, and
        an amendment is part of the agent's work once a follow-up has built on it."""
        undone = set()
        for step in reversed(self._steps):
            if step.run != run:
                break
            if isinstance(step.payload, payloads.Amend) and step.active and step.n > self.round:
                if step.payload.undoes is None and step.n not in undone:
                    return step
                undone.add(step.payload.undoes)
            elif self.in_force(step):
                return step
        return None


def made_on(step: Step) -> int:
    """The step whose proposal a decision was about. A running agent may have moved on since."""
    if isinstance(step.payload, payloads.Accept):
        return int(step.payload.details.get("on", step.n))
    return step.n
