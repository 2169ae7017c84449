"""A run's changes and the user's decisions, held against one set of files."""

from __future__ import annotations

from shepherd_ls.runtime.review.hunks import flags
from shepherd_ls.runtime.review.hunks.cut import Changeset, FileChange, Hunk
from shepherd_ls.runtime.review.hunks.placement import Spot
from shepherd_ls.runtime.review.hunks.view import FileReview, HunkReview, HunkState
from shepherd_ls.runtime.review.merge.decisions import Decisions
from shepherd_ls.runtime.review.merge.file_status import FileStatus
from shepherd_ls.runtime.review.merge.files import Files
from shepherd_ls.runtime.review.merge.moves import Finder
from shepherd_ls.runtime.store import digest


class ReviewStatus:
    """Reads each file once, when it is first asked about. Make a new one to look again."""

    def __init__(
        self,
        changeset: Changeset,
        decisions: Decisions,
        files: Files,
        find: Finder = lambda _: None,
        *,
        takes_guesses: bool = False,
    ) -> None:
        self.changeset = changeset
        self.decisions = decisions
        self.files = files
        self._find = find
        self._takes_guesses = takes_guesses
        self._guesses: dict[FileChange, str] = {}
        self._final = decisions.final()
        self._statuses: dict[FileChange, FileStatus] = {}

    def moved(self, change: FileChange) -> str | None:
        """Where the user has moved a missing file, if that is sure or they have said so."""
        if not (move := self._find(change)):
            return None
        accepts = (self.decisions.accepted.get(hunk.id) for hunk in change.hunks)
        if move.is_sure or self._takes_guesses or any(move.path in a.files for a in accepts if a):
            return move.path
        self._guesses[change] = move.path
        return None

    def guess(self, change: FileChange) -> str | None:
        """Where a file that was found missing may have gone, if that is only a guess."""
        return self._guesses.get(change)

    def file_status(self, change: FileChange) -> FileStatus:
        if change not in self._statuses:
            recorded = self.decisions.accepted
            accepted = {h.id: recorded[h.id].overrode for h in change.hunks if h.id in recorded}
            leaving = self.changeset.in_the_way(change)
            file_status = FileStatus(change, self.files, accepted, leaving, self.moved)
            if any(accepted.values()) and file_status.content and not file_status.hidden:
                # An editor's undo of a resolved conflict brings back the user's text.
                now = digest(file_status.content.data)
                left = {hunk for hunk, overrode in accepted.items() if overrode != now}
                file_status = FileStatus(change, self.files, left, leaving, self.moved)
            file_status.guess = self.guess(change)
            self._statuses[change] = file_status
        return self._statuses[change]

    def is_settled(self, change: FileChange) -> bool:
        """Whether nothing on the disk could change the state of the file's hunks."""
        return all(h.id in self._final or self.decisions.is_discarded(h) for h in change.hunks)

    def state(self, change: FileChange, hunk: Hunk) -> HunkState:
        if self.decisions.is_discarded(hunk):
            return "discarded"
        if hunk.id in self._final:
            return "accepted"
        file_status = self.file_status(change)
        side = file_status.spots[hunk.id].side
        if side == "new" or (
            hunk.id in file_status.accepted and (side is None or file_status.hidden)
        ):
            return "accepted"
        return "pending" if side and not file_status.hidden else "conflict"

    def location(self, change: FileChange) -> str:
        if not self.is_settled(change):
            return self.file_status(change).location
        return change.path if change.hunks[0].id in self._final else change.source

    def is_flagged(self, change: FileChange) -> bool:
        location = self.location(change)
        return change.flagged or (location != change.path and flags.runs_by_itself(location))

    def review(self, change: FileChange) -> FileReview:
        file_status = None if self.is_settled(change) else self.file_status(change)
        if file_status is None:
            change.rest()
        hunks = []
        for hunk in change.hunks:
            state = self.state(change, hunk)
            spot = file_status.spots[hunk.id] if file_status else Spot(*hunk.edit[:2], None)
            hunks.append(
                HunkReview(
                    hunk.id,
                    hunk.kind,
                    state,
                    spot.start,
                    spot.end,
                    *hunk.shown,
                    hunk.edit.new_start,
                    hunk.summary,
                    self.decisions.comments.get(hunk.id, ()),
                    file_status.reason(hunk) if file_status and state == "conflict" else "",
                )
            )
        return FileReview(
            change.path,
            change.old_path,
            self.location(change),
            change.kind,
            self.is_flagged(change),
            change.binary,
            tuple(hunks),
            self.guess(change) if any(hunk.state == "conflict" for hunk in hunks) else None,
        )
