"""Finding text hunks in a text that the user has gone on editing, and switching them there.

The *anchor* is the text that we expect: the base with the hunks recorded as accepted. Whatever
else differs from it is the user's edit.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

from shepherd_ls.runtime.review.hunks.diff import Edit, Lines, diff
from shepherd_ls.runtime.review.hunks.text import ending

Side = Literal["old", "new"]

_BEAM = 64
"""How many readings of a text full of repeated lines are followed at once."""


class Spot(NamedTuple):
    """Where a hunk is in today's text, and which side of it is there. None: the user's lines."""

    start: int
    end: int
    side: Side | None
    region: tuple[int, int] = (0, 0)
    """For a conflict, the lines of the anchor that `start:end` replaced."""


class _Slot(NamedTuple):
    """A hunk in the anchor: its lines there, their side, and the lines of its other side."""

    start: int
    end: int
    side: Side
    other: Lines


class Anchor:
    def __init__(
        self, old: Lines, new: Lines, edits: Sequence[Edit], applied: Collection[int]
    ) -> None:
        self.lines: list[bytes] = []
        self.slots: list[_Slot] = []
        at = 0
        for index, edit in enumerate(edits):
            self.lines += old[at : edit.start]
            at = edit.end
            here, other = old[edit.start : edit.end], new[edit.new_start : edit.new_end]
            side: Side = "new" if index in applied else "old"
            if side == "new":
                here, other = other, here
            self.slots.append(_Slot(len(self.lines), len(self.lines) + len(here), side, other))
            self.lines += here
        self.lines += old[at:]
        self.reach = [self._reach(slot) for slot in self.slots]

    def _reach(self, slot: _Slot) -> tuple[int, int]:
        """How far a diff may slide the undoing of an accepted insertion or deletion."""
        start, end, lines = slot.start, slot.end, self.lines
        if slot.side == "new" and (start == end) == bool(slot.other):
            block = slot.other or lines[start:end]
            while start and lines[start - 1] == block[(start - slot.start - 1) % len(block)]:
                start -= 1
            while end < len(lines) and lines[end] == block[(end - slot.end) % len(block)]:
                end += 1
        return start, end

    def render(self, start: int, end: int, hunks: Collection[int], side: Side) -> list[bytes]:
        """Lines `start:end`, with these hunks on one side."""
        lines: list[bytes] = []
        for index in sorted(hunks):
            if (slot := self.slots[index]).side != side:
                lines += [*self.lines[start : slot.start], *slot.other]
                start = slot.end
        return lines + self.lines[start:end]


@dataclass(frozen=True)
class Placement:
    anchor: Anchor
    today: Lines
    spots: list[Spot]

    def switch(self, hunks: Collection[int], side: Side, *, markers: bool = False) -> bytes:
        """Today's text with these hunks on one side. A conflict loses, or gets markers."""
        groups: dict[object, list[int]] = {}
        for index in sorted(hunks):
            if (spot := self.spots[index]).side != side:
                groups.setdefault(index if spot.side else spot.region, []).append(index)
        lines: list[bytes] = []
        at = 0
        for group in groups.values():
            spot, slot = self.spots[group[0]], self.anchor.slots[group[0]]
            region = (slot.start, slot.end) if spot.side else spot.region
            new = self.anchor.render(*region, group, side)
            if markers and not spot.side:
                new = marked(self.today[spot.start : spot.end], new, ending(self.today))
            lines += [*self.today[at : spot.start], *new]
            at = spot.end
        return join([*lines, *self.today[at:]])


def marked(yours: Lines, theirs: Lines, eol: bytes) -> list[bytes]:
    return [b"<<<<<<< yours" + eol, *yours, b"=======" + eol, *theirs, b">>>>>>> agent" + eol]


def join(lines: Lines) -> bytes:
    """Never makes one line of two: an unended line that is no longer the last gets an ending."""
    eol = ending(lines)
    ended = (line if line.endswith(b"\n") else line + eol for line in lines[:-1])
    return b"".join((*ended, *lines[-1:]))


def place(anchor: Anchor, today: Lines) -> Placement:
    # Diffs slide over repeated lines, so a reading that needs no edit of the user's comes first.
    spots = _exact(anchor.lines, anchor.slots, (0, len(anchor.lines)), today, (0, len(today)))
    return Placement(anchor, today, spots or _Merge(anchor, today).spots())


def _flip(side: Side) -> Side:
    return "old" if side == "new" else "new"


def _exact(
    lines: Lines,
    slots: Sequence[_Slot],
    region: tuple[int, int],
    today: Lines,
    target: tuple[int, int],
) -> list[Spot] | None:
    """Read part of today's text as part of the anchor with the fewest hunks switched, if it is."""
    at, limit = region[0], target[1]
    readings: dict[int, tuple[int, int, int, Side]] = {target[0]: (0, 0, 0, "old")}
    history = []
    for slot in slots:
        shared = lines[at : slot.start]
        choices = (lines[slot.start : slot.end], slot.side), (slot.other, _flip(slot.side))
        at = slot.end
        found: dict[int, tuple[int, int, int, Side]] = {}
        for position, (switched, *_) in readings.items():
            start = position + len(shared)
            if today[position:start] != shared:
                continue
            for cost, (choice, side) in enumerate(choices, switched):
                end = start + len(choice)
                fits = end <= limit and today[start:end] == choice
                if fits and (end not in found or cost < found[end][0]):
                    found[end] = (cost, position, start, side)
        if not found:
            return None
        if len(found) > _BEAM:
            found = dict(sorted(found.items(), key=lambda item: item[1])[:_BEAM])
        history.append(readings := found)
    end = limit - (region[1] - at)
    if end not in readings or today[end:limit] != lines[at : region[1]]:
        return None
    spots = []
    for readings in reversed(history):
        _, position, start, side = readings[end]
        spots.append(Spot(start, end, side))
        end = position
    return spots[::-1]


class _Group(NamedTuple):
    """Hunks that are tied together by the user's edits `first:last`."""

    hunks: list[int]
    first: int
    last: int


class _Merge:
    def __init__(self, anchor: Anchor, today: Lines) -> None:
        self._anchor = anchor
        self._today = today
        self._edits = diff(anchor.lines, today)
        self._starts = [edit.start for edit in self._edits]
        self._ends = [edit.end for edit in self._edits]
        self._shifts = [0, *accumulate((d - c) - (b - a) for a, b, c, d in self._edits)]

    def spots(self) -> list[Spot]:
        spots: list[Spot] = []
        for near in self._groups(range(len(self._anchor.slots)), self._touching):
            if found := self._read(near):
                spots += found
                continue
            for group in self._groups(near.hunks, self._clashing):
                spots += self._read(group) or self._overlapped(group)
        return spots

    @staticmethod
    def _groups(hunks: Sequence[int], edits: Callable[[int], tuple[int, int]]) -> Iterator[_Group]:
        group = None
        for index in hunks:
            first, last = edits(index)
            if group and first < group.last:
                group.hunks.append(index)
                group = _Group(group.hunks, min(first, group.first), max(last, group.last))
                continue
            if group:
                yield group
            group = _Group([index], first, last)
        if group:
            yield group

    def _touching(self, index: int) -> tuple[int, int]:
        start, end = self._anchor.reach[index]
        return bisect_left(self._ends, start), bisect_right(self._starts, end)

    def _clashing(self, index: int) -> tuple[int, int]:
        slot = self._anchor.slots[index]
        first, last = bisect_left(self._ends, slot.start), bisect_right(self._starts, slot.end)
        if first < last and self._ends[first] == slot.start and self._fits(slot, first):
            first += 1
        if first < last and self._starts[last - 1] == slot.end and self._fits(slot, last - 1):
            last -= 1
        return first, last

    def _fits(self, slot: _Slot, index: int) -> bool:
        """Whether a hunk and an edit that meet at one end have only one possible order."""
        edit = self._edits[index]
        typed = self._today[edit.new_start : edit.new_end]
        if slot.start == slot.end and len(typed) != edit.end - edit.start:
            return False
        upper, lower = (typed, slot.other) if edit.start < slot.start else (slot.other, typed)
        return not (upper and lower) or upper[-1].endswith(b"\n")

    def _span(self, group: _Group) -> tuple[tuple[int, int], tuple[int, int]]:
        """A group's lines in the anchor and in today's text."""
        slots = self._anchor.slots
        start = min(slots[group.hunks[0]].start, self._starts[group.first])
        end = max(slots[group.hunks[-1]].end, self._ends[group.last - 1])
        return (start, end), (start + self._shifts[group.first], end + self._shifts[group.last])

    def _read(self, group: _Group) -> list[Spot] | None:
        """The spots, if the group's edits are no more than some of its hunks switched."""
        if group.first == group.last:
            slot, shift = self._anchor.slots[group.hunks[0]], self._shifts[group.first]
            return [Spot(slot.start + shift, slot.end + shift, slot.side)]
        slots = self._anchor.slots
        region, target = self._span(group)
        before, after = group.hunks[0] - 1, group.hunks[-1] + 1
        if (before >= 0 and slots[before].end > region[0]) or (
            after < len(slots) and slots[after].start < region[1]
        ):
            return None
        inside = [slots[index] for index in group.hunks]
        return _exact(self._anchor.lines, inside, region, self._today, target)

    def _overlapped(self, group: _Group) -> list[Spot]:
        region, (start, end) = self._span(group)
        slot = self._anchor.slots[group.hunks[0]]
        first = start + slot.start - region[0]
        last = first + len(slot.other)
        # A switched hunk runs together with a line-for-line edit next to it.
        if (
            len(group.hunks) == 1
            and slot.other
            and end - last == region[1] - slot.end
            and self._today[first:last] == slot.other
        ):
            return [Spot(first, last, _flip(slot.side))]
        return [Spot(start, end, None, region)] * len(group.hunks)
