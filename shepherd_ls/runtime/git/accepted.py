"""Which of a run's hunks belong in a commit, and placing them in files other than today's."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from shepherd_ls.runtime.git.stage import Stage
from shepherd_ls.runtime.review.apply import plan as plans
from shepherd_ls.runtime.review.apply.plan import Names
from shepherd_ls.runtime.review.heads import Heads
from shepherd_ls.runtime.review.hunks.content import Buffers
from shepherd_ls.runtime.review.hunks.cut import Changeset, FileChange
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
    forced: frozenset[str] = frozenset()
    """Those that were accepted over a conflicting edit of the user's."""
    locations: Mapping[str, str] = field(default_factory=dict)
    """Where the user has moved a file."""

    @property
    def paths(self) -> set[str]:
        return {self.changeset.by_hunk[hunk].path for hunk in self.hunks}

    def place(self, stage: Stage) -> list[str]:
        """Edit the stage. Returns the files in which some hunk has no place."""
        plan = plans.apply(self._status(stage), self.hunks, "clean", consented=self.hunks)
        stage.apply(plan.edits)
        left = set(plan.skipped)
        if forced := left & self.forced:
            stage.apply(plans.apply(self._status(stage), forced, "theirs", consented=forced).edits)
        return sorted({self.changeset.by_hunk[hunk].path for hunk in left - forced})

    def _status(self, stage: Stage) -> ReviewStatus:
        return ReviewStatus(self.changeset, Decisions(()), stage, self._moved)

    def _moved(self, change: FileChange) -> Move | None:
        path = self.locations.get(change.path)
        return Move(path, is_sure=True) if path else None


def this_round(
    proposal: Proposal,
    paths: Names | None,
    hunks: Names | None,
    buffers: Buffers | None,
    coming: Collection[str],
) -> Accepted:
    """The chosen hunks that are accepted, or are `coming` to be."""
    head, files = proposal.head(), proposal.review(buffers)
    changeset = head.changeset
    states = {hunk.id: hunk.state for file in files for hunk in file.hunks}
    moved = {f.path: f.location for f in files if f.location not in (f.path, f.old_path)}
    today = LiveFiles(proposal.log.store, buffers)
    moves = {path: Move(location, is_sure=True) for path, location in moved.items()}
    status = ReviewStatus(changeset, head.decisions, today, lambda file: moves.get(file.path))
    choice = plans.choose(status, paths, hunks)
    chosen = frozenset(
        hunk
        for hunk, file in changeset.by_hunk.items()
        if hunk in coming or (states.get(hunk) == "accepted" and choice.covers(file, hunk))
    )
    overrode = {hunk for hunk, accepted in head.decisions.accepted.items() if accepted.overrode}
    forced = frozenset(h for h in chosen if h in overrode or states.get(h) == "conflict")
    return Accepted(changeset, chosen, forced, moved)


def earlier_rounds(proposal: Proposal) -> Iterator[Accepted]:
    """What was accepted before each follow-up, and was still in the files that it began from."""
    log, layer_store = proposal.log, proposal.layer_store
    for last, then in pairwise(log.chain()):
        if isinstance(then.payload, payloads.FollowUp):
            decisions = Decisions(log.steps(), last.n)
            if not decisions.accepted:
                continue
            changeset = Heads(log, layer_store).cut(*log.snapshots(last))
            files = FrozenFiles(layer_store, log.snapshots(then)[0])
            status = ReviewStatus(changeset, decisions, files)
            hunks = (
                hunk.id
                for file in changeset.files
                for hunk in file.hunks
                if hunk.id in decisions.accepted and status.state(file, hunk) == "accepted"
            )
            yield Accepted(changeset, frozenset(hunks))
