"""Which hunks of a window could as well be somewhere else.

There are two diffs in a merge, the agent's and the user's, and either may have paired repeated
lines wrongly. So each is widened to take in every line whose pair is not certain: a hunk to its
*reach*, and the user's edits to *gaps*. If a reach and a gap do not meet, every pairing gives one
result. If they share only blank lines, the hunk merges where Git would merge it. If they share any
other line, its place is a guess, whatever Git would do.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from shepherd_ls.runtime.review.hunks.anchor import Anchor, Slot, Spot
from shepherd_ls.runtime.review.hunks.diff import Edit, Lines, diff
from shepherd_ls.runtime.review.hunks.pairing import Census, certain, gaps, has_words
from shepherd_ls.runtime.review.hunks.scopes import depth, scopes, stays_in_scope


class Reach(NamedTuple):
    """Lines of the anchor, and what they become when all the hunks in them are switched."""

    start: int
    end: int
    other: Lines


def doubtful(anchor: Anchor, today: Lines, spots: Sequence[Spot], census: Census) -> list[int]:
    """The hunks that have a side in `spots`, but only by a guess."""
    if not any(spot.side for spot in spots):
        return []
    # What is left after the hunks that are already there is the user's own work.
    there = {n for n, slot in enumerate(anchor.slots) if spots[n].side == slot.other_side}
    anchor = anchor.switched(there)
    window = _Window(anchor, today, census)
    every = zip(anchor.slots, _reaches(anchor, census), spots, strict=True)
    return [n for n, each in enumerate(every) if spots[n].side and not window.is_sure(*each)]


class _Window:
    def __init__(self, anchor: Anchor, today: Lines, census: Census) -> None:
        self._anchor, self._lines, self._today = anchor, anchor.lines, today
        self._census = census
        self._gaps = list(gaps(certain(self._lines, today, census), len(self._lines), len(today)))

    def is_sure(self, slot: Slot, reach: Reach, spot: Spot) -> bool:
        first, last = _touching(self._gaps, reach.start, reach.end)
        near = self._gaps[first:last]
        for gap in near:
            if self._may_be_there(slot, gap) or not self._keep_scopes(slot, reach, spot, gap):
                return False
        if any(self._is_open(slot, reach, gap) for gap in near):
            return self._git_merges and not any(self._share_text(slot, reach, gap) for gap in near)
        above = self._gaps[max(first - 1, 0) : last]
        shifts = [0, *(gap.new_end - gap.end for gap in above if gap.end <= reach.start)]
        return spot.start == slot.start + shifts[-1]

    @cached_property
    def _git_merges(self) -> bool:
        """Whether a plain diff finds an unchanged line between every hunk and every edit."""
        edits = diff(self._lines, self._today)
        hunks = diff(self._lines, self._anchor.switched(range(len(self._anchor.slots))).lines)
        return not any(range(*_touching(edits, hunk.start, hunk.end)) for hunk in hunks)

    def _share_text(self, slot: Slot, reach: Reach, gap: Edit) -> bool:
        """Whether the two still overlap without the blank lines at their ends."""
        return self._past_blanks(gap.start, gap.end) < self._past_blanks(
            reach.end, slot.end
        ) and self._past_blanks(reach.start, slot.start) < self._past_blanks(gap.end, gap.start)

    def _past_blanks(self, at: int, limit: int) -> int:
        while at < limit and not self._lines[at].strip():
            at += 1
        while at > limit and not self._lines[at - 1].strip():
            at -= 1
        return at

    def _is_open(self, slot: Slot, reach: Reach, gap: Edit) -> bool:
        """Whether a gap overlaps a reach, or both might put lines at the point where they touch."""
        if gap.start < reach.end and reach.start < gap.end:
            return True
        is_widened = reach.start < slot.start if gap.end <= reach.start else slot.end < reach.end
        may_insert = bool(slot.other) and (is_widened or slot.start == slot.end)
        was, now = self._sides(gap)
        return may_insert and list(map(depth, was)) != list(map(depth, now))

    def _keep_scopes(self, slot: Slot, reach: Reach, spot: Spot, gap: Edit) -> bool:
        """Whether the upper of a hunk and a gap leaves the lower one's lines in their block."""
        below = self._today[max(gap.new_start, spot.end) : gap.new_end]
        if not stays_in_scope(self._lines[reach.start : reach.end], reach.other, below):
            return False
        was = self._lines[gap.start : min(gap.end, slot.start)]
        now = self._today[gap.new_start : min(gap.new_end, spot.start)]
        # A hunk with lines of its own is in its block, or they would be in the gap.
        return slot.start < slot.end or stays_in_scope(was, now, slot.other)

    def _sides(self, gap: Edit) -> tuple[Lines, Lines]:
        return self._lines[gap.start : gap.end], self._today[gap.new_start : gap.new_end]

    def _may_be_there(self, slot: Slot, gap: Edit) -> bool:
        """Whether the gap could hold the hunk, switched already, among other edits."""
        lines, (was, now) = self._lines, self._sides(gap)
        adds = Counter(slot.other) - Counter(lines[slot.start : slot.end])
        both = adds & (Counter(now) - Counter(was))
        headings = {scope[0] for scope in scopes(slot.other) if scope}
        is_whole = all(line in both for line in adds if has_words(line))
        if any(is_whole or x.strip() in headings for x in both if self._census.is_rare(x)):
            return True  # Git would write the same lines, or define the same thing, twice.
        if any(map(has_words, both)) and not self._git_merges:
            return True
        # The gap may also end in a copy of the very lines that the hunk took out.
        if slot.start == 0 or slot.end == len(lines):
            return False
        wanted = [lines[slot.start - 1], *slot.other, lines[slot.end]]

        def count(text: Lines, start: int, end: int) -> int:
            places = range(max(start - len(wanted) + 1, 0), end)
            return sum(text[n] == wanted[0] and text[n : n + len(wanted)] == wanted for n in places)

        return count(self._today, gap.new_start, gap.new_end) > count(lines, gap.start, gap.end)


def _touching(edits: Sequence[Edit], start: int, end: int) -> tuple[int, int]:
    """Which of the edits overlap or touch lines `start:end`."""
    first = bisect_left(edits, start, key=lambda edit: edit.end)
    return first, bisect_right(edits, end, key=lambda edit: edit.start)


def _reaches(anchor: Anchor, census: Census) -> Iterator[Reach]:
    """Each hunk's lines in the anchor, widened to the nearest lines that the agent surely kept."""
    versions = anchor, anchor.on("old"), anchor.on("new")
    pairs = set(certain(versions[1].lines, versions[2].lines, census))
    # The lines between two hunks are the same in all three, and differ only in their numbers.
    starts = zip(*([0, *(slot.end for slot in each.slots)] for each in versions), strict=True)
    ends = [*(slot.start for slot in anchor.slots), len(anchor.lines)]
    kept = [-1]
    for (start, old, new), end in zip(starts, ends, strict=True):
        kept += [start + n for n in range(end - start) if (old + n, new + n) in pairs]
    kept.append(len(anchor.lines))
    hunks = range(len(anchor.slots))
    for after, group in groupby(hunks, key=lambda n: bisect_left(kept, anchor.slots[n].end)):
        start, end, inside = kept[after - 1] + 1, kept[after], list(group)
        other = anchor.part(start, end, inside).switched(range(len(inside))).lines
        yield from [Reach(start, end, other)] * len(inside)
