"""The likeliest reading of one window: which side of each hunk is in today's text, and where.

A reading that needs no edit of the user's comes first, since diffs slide over repeated lines.
Otherwise the user's edits are found by a diff. Those that are just hunks switched, by another run
or an editor's undo, are read as that; those that meet a hunk in any other way are its conflict.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from shepherd_ls.runtime.review.hunks.anchor import Anchor, Side, Slot, Spot
from shepherd_ls.runtime.review.hunks.diff import Lines
from shepherd_ls.runtime.review.hunks.pairing import by_scope
from shepherd_ls.runtime.review.hunks.scopes import stays_in_scope

_BEAM = 64
"""How many readings of a text full of repeated lines are followed at once."""


def unedited(anchor: Anchor, today: Lines) -> list[Spot] | None:
    """The spots, if today's text is no more than the anchor with some hunks switched."""
    return _exact(anchor.lines, anchor.slots, (0, len(anchor.lines)), today, (0, len(today)))


def likeliest(anchor: Anchor, today: Lines) -> list[Spot]:
    return _Merge(anchor, today).spots()


def _exact(
    lines: Lines,
    slots: Sequence[Slot],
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
        choices = (lines[slot.start : slot.end], slot.side), (slot.other, slot.other_side)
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
        self._edits = by_scope(anchor.lines, today)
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
        """The edits within reach of where a diff may slide the switching of a hunk."""
        slot, lines = self._anchor.slots[index], self._anchor.lines
        start, end = slot.start, slot.end
        if (start == end) == bool(slot.other):
            block = slot.other or lines[start:end]
            while start and lines[start - 1] == block[(start - slot.start - 1) % len(block)]:
                start -= 1
            while end < len(lines) and lines[end] == block[(end - slot.end) % len(block)]:
                end += 1
        return bisect_left(self._ends, start), bisect_right(self._starts, end)

    def _clashing(self, index: int) -> tuple[int, int]:
        slot = self._anchor.slots[index]
        first, last = bisect_left(self._ends, slot.start), bisect_right(self._starts, slot.end)
        if first < last and self._ends[first] == slot.start and self._fits(slot, first):
            first += 1
        if first < last and self._starts[last - 1] == slot.end and self._fits(slot, last - 1):
            last -= 1
        return first, last

    def _fits(self, slot: Slot, index: int) -> bool:
        """Whether a hunk and an edit that meet at one end have only one possible order."""
        edit = self._edits[index]
        typed = self._today[edit.new_start : edit.new_end]
        if slot.start == slot.end and len(typed) != edit.end - edit.start:
            return False
        lines = self._anchor.lines
        if edit.start < slot.start or edit.end == slot.start < slot.end:
            was, upper, lower = lines[edit.start : edit.end], typed, slot.other
        else:
            was, upper, lower = lines[slot.start : slot.end], slot.other, typed
        if upper and lower and not upper[-1].endswith(b"\n"):
            return False
        return stays_in_scope(was, upper, lower)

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
            return [Spot(first, last, slot.other_side)]
        return [Spot(start, end, None, region)] * len(group.hunks)
