"""The text that we expect a file to hold, and where its hunks are in it.

The *anchor* is the run's base with the hunks recorded as accepted. Whatever else differs from it is
the user's edit.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from shepherd_ls.runtime.review.hunks.diff import Edit, Lines
from shepherd_ls.runtime.review.hunks.lines import chained
from shepherd_ls.runtime.review.hunks.pairing import Census

Side = Literal["old", "new"]


class Spot(NamedTuple):
    """Where a hunk is in today's text, and which side of it is there. None: the user's lines."""

    start: int
    end: int
    side: Side | None
    region: tuple[int, int] = (0, 0)
    """For a conflict, the lines of the anchor that `start:end` replaced."""
    is_guess: bool = False
    """The conflict is that repeated lines leave its place open. `start:end` is the likeliest."""


class Slot(NamedTuple):
    """A hunk in the anchor: its lines there, their side, and the lines of its other side."""

    start: int
    end: int
    side: Side
    other: Lines

    @property
    def other_side(self) -> Side:
        return "old" if self.side == "new" else "new"


@dataclass(frozen=True)
class Anchor:
    lines: Lines
    slots: Sequence[Slot]

    @staticmethod
    def of(old: Lines, new: Lines, edits: Sequence[Edit], applied: Collection[int]) -> Anchor:
        slots = [Slot(a, b, "old", new[c:d]) for a, b, c, d in edits]
        return Anchor(old, slots).switched(applied)

    @cached_property
    def census(self) -> Census:
        """Of its lines, with the hunks on either side."""
        return Census(self.lines, self.switched(range(len(self.slots))).lines)

    def switched(self, hunks: Collection[int]) -> Anchor:
        """With each of these hunks on its other side."""
        if not hunks:
            return self
        parts: list[Lines] = []
        slots, at, length = [], 0, 0
        for index, slot in enumerate(self.slots):
            parts.append(self.lines[at : slot.start])
            length += slot.start - at
            at = slot.end
            here, other, side = self.lines[slot.start : slot.end], slot.other, slot.side
            if index in hunks:
                here, other, side = other, here, slot.other_side
            slots.append(Slot(length, length + len(here), side, other))
            parts.append(here)
            length += len(here)
        return Anchor(chained([*parts, self.lines[at:]]), slots)

    def part(self, start: int, end: int, hunks: Sequence[int]) -> Anchor:
        """Lines `start:end`, which hold these hunks and no others."""
        slots = (self.slots[index] for index in hunks)
        moved = [Slot(a - start, b - start, side, other) for a, b, side, other in slots]
        return Anchor(self.lines[start:end], moved)

    def on(self, side: Side) -> Anchor:
        """With every hunk on one side."""
        return self.switched({n for n, slot in enumerate(self.slots) if slot.side != side})

    def render(self, start: int, end: int, hunks: Collection[int], side: Side) -> list[bytes]:
        """Lines `start:end`, with these hunks on one side."""
        lines: list[bytes] = []
        for index in sorted(hunks):
            if (slot := self.slots[index]).side != side:
                lines += [*self.lines[start : slot.start], *slot.other]
                start = slot.end
        return [*lines, *self.lines[start:end]]
