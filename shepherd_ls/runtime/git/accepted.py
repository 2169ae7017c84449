"""Which of a run's hunks belong in a commit, and placing them in files other than today's."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from shepherd_ls.runtime.git.stage import Stage
from shepherd_ls.runtime.review.apply import plan as plans
from shepherd_ls.runtime.review.apply.plan import Names, Plan
from shepherd_ls.runtime.review.heads import Heads
from shepherd_ls.runtime.review.hunks.content import Buffers
from shepherd_ls.runtime.review.hunks.cut import Changeset
from shepherd_ls.runtime.review.merge.decisions import Decisions
from shepherd_ls.runtime.review.merge.files import FrozenFiles, LiveFiles
from shepherd_ls.runtime.review.merge.moves import Move
from shepherd_ls.runtime.review.merge.status import ReviewStatus
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.trace import payloads


@dataclass(frozen=True)
class Accepted:
    """The accepted hunks of one round of a run. Each resume with a prompt starts a round."""

    changeset: Changeset
    hunks: frozenset[str]
    edited: frozenset[str]
    """Those whose lines have been changed again since."""
    forced: frozenset[str]
    """Those that were accepted over a conflicting edit of the user's."""
    moves: Mapping[str, Move]

    def files(self, hunks: Iterable[str]) -> list[str]:
        return sorted({self.changeset.by_hunk[hunk].path for hunk in hunks})

    def place(self, stage: Stage) -> set[str]:
        """Edit the stage. Returns the hunks that have no place in it."""
        plan = plans.apply(self._status(stage), self.hunks, "clean", consented=self.hunks)
        stage.apply(plan.edits)
        status, changes = self._status(stage), self.changeset.by_hunk
        # Forcing a file that Git lacks would bring in all that the user wrote in it.
        forced = {
            h
            for h in self.forced.intersection(plan.skipped)
            if status.file_status(changes[h]).content
        }
        stage.apply(plans.apply(status, forced, "theirs", consented=forced).edits)
        return set(plan.skipped) - forced

    def _status(self, stage: Stage) -> ReviewStatus:
        return ReviewStatus(self.changeset, Decisions(()), stage, lambda f: self.moves.get(f.path))


def this_round(
    proposal: Proposal,
    paths: Names | None,
    hunks: Names | None,
    buffers: Buffers | None,
    coming: Plan,
) -> Accepted:
    """The chosen hunks that are accepted, and those of an accept that is `coming`."""
    head, files = proposal.head(), proposal.review(buffers)
    places = {file.path: file.location for file in files if file.location != file.old_path}
    places |= {coming.paths[edit.hunks[0]]: edit.path for edit in coming.edits}
    moves = {path: Move(place, is_sure=True) for path, place in places.items() if place != path}
    today = LiveFiles(proposal.log.store, buffers)
    status = ReviewStatus(head.changeset, head.decisions, today, lambda f: moves.get(f.path))
    choice = plans.choose(status, paths, hunks)
    accepted = (
        hunk for hunk in _accepted(status) if choice.covers(head.changeset.by_hunk[hunk], hunk)
    )
    return _as_of(status, accepted, coming.hunks, moves)


def earlier_rounds(proposal: Proposal, buffers: Buffers | None) -> Iterator[Accepted]:
    """What was accepted before each follow-up, and was still in the files that it began from."""
    log, layer_store = proposal.log, proposal.layer_store
    for last, then in pairwise(log.chain()):
        if isinstance(then.payload, payloads.FollowUp):
            _, changeset, decisions = Heads(log, layer_store).at(last.n)
            files = FrozenFiles(layer_store, log.snapshots(then)[0])
            accepted = _accepted(ReviewStatus(changeset, decisions, files))
            today = ReviewStatus(changeset, decisions, LiveFiles(log.store, buffers))
            yield _as_of(today, filter(decisions.accepted.__contains__, accepted), (), {})


def _accepted(status: ReviewStatus) -> Iterator[str]:
    for file in status.changeset.files:
        yield from (hunk.id for hunk in file.hunks if status.state(file, hunk) == "accepted")


def _as_of(
    today: ReviewStatus, accepted: Iterable[str], coming: Collection[str], moves: Mapping[str, Move]
) -> Accepted:
    """An old accept counts as final, but what the user has taken out again is not committed."""
    changes = today.changeset.by_hunk
    sides = {h: today.file_status(changes[h]).spots[h].side for h in (*accepted, *coming)}
    hunks = frozenset(hunk for hunk, side in sides.items() if side != "old").union(coming)
    differing = frozenset(hunk for hunk, side in sides.items() if side is None)
    overrode = {hunk for hunk, when in today.decisions.accepted.items() if when.overrode}
    forced = (overrode - differing) | differing.intersection(coming)
    return Accepted(today.changeset, hunks, differing.difference(coming), hunks & forced, moves)
