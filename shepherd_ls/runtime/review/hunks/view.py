"""A proposal's files and hunks, as editors and the command line show them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from shepherd_ls.runtime.review.hunks.cut import ChangeKind, Kind
from shepherd_ls.runtime.trace.payloads import Json

HunkState = Literal["pending", "accepted", "discarded", "conflict"]
FileState = HunkState | Literal["partial"]


class HunkReview(NamedTuple):
    id: str
    kind: Kind
    state: HunkState
    start: int
    end: int
    """With `start`, its lines in today's text: from 0, the end excluded."""
    old: tuple[str, ...]
    new: tuple[str, ...]
    new_start: int
    """Its first line in the proposed text."""
    summary: str
    comments: tuple[str, ...] = ()
    reason: str = ""
    """Why it conflicts, as a clause about its file."""
    step: int | None = None
    """The last step that changed its lines."""
    why: str = ""
    """The agent's words at that step."""
    excerpt: str = ""
    label: str = ""
    """What a diff does not show of it, such as a change of line endings."""

    def to_json(self, lines: bool = False) -> Json:
        return {
            "id": self.id,
            "state": self.state,
            "kind": self.kind,
            "start": self.start,
            "end": self.end,
            "new_start": self.new_start,
            "summary": self.summary,
            "comments": list(self.comments),
            "step": self.step,
            "why": self.why,
            "excerpt": self.excerpt,
            "label": self.label,
            **({"reason": self.reason} if self.reason else {}),
            **({"old": list(self.old), "new": list(self.new)} if lines else {}),
        }


@dataclass(frozen=True)
class FileReview:
    path: str
    old_path: str | None
    location: str
    """Where the file is today: its old path until a rename is accepted, or where it was moved."""
    change: ChangeKind
    flagged: bool
    binary: bool
    hunks: tuple[HunkReview, ...]
    guess: str | None = None
    """Where it may have been moved, if it is gone. Accepting with `moved` takes the guess."""

    @property
    def state(self) -> FileState:
        states = {hunk.state for hunk in self.hunks}
        if "conflict" in states:
            return "conflict"
        return states.pop() if len(states) == 1 else "partial"

    def to_json(self, lines: bool = False) -> Json:
        return {
            "path": self.path,
            **({"old_path": self.old_path} if self.old_path else {}),
            "location": self.location,
            **({"guess": self.guess} if self.guess else {}),
            "change": self.change,
            "state": self.state,
            "flagged": self.flagged,
            "binary": self.binary,
            "hunks": [hunk.to_json(lines) for hunk in self.hunks],
        }
