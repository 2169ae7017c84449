"""Finding text hunks in a text that the user has gone on editing, and switching them there.

The file is parted into windows around the hunks and the user's edits (`pairing.py`). A hunk with no
edit in its window has only moved up or down. Any other gets its likeliest place (`reading.py`), and
keeps it unless repeated lines allow a second reading (`doubt.py`): then it is a conflict.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate

from shepherd_ls.runtime.review.hunks.anchor import Anchor, Side, Spot
from shepherd_ls.runtime.review.hunks.diff import Lines, diff
from shepherd_ls.runtime.review.hunks.doubt import doubtful
from shepherd_ls.runtime.review.hunks.lines import LongText, chained, common_ends, compared
from shepherd_ls.runtime.review.hunks.pairing import Census, windows_around
from shepherd_ls.runtime.review.hunks.reading import likeliest, unedited
from shepherd_ls.runtime.review.hunks.text import ending

__all__ = ["Anchor", "Placement", "Side", "Spot", "forget", "join", "marked", "place"]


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
        parts: list[Lines] = []
        at = 0
        for group in groups.values():
            spot, slot = self.spots[group[0]], self.anchor.slots[group[0]]
            region = (slot.start, slot.end) if spot.side else spot.region
            new = self.anchor.render(*region, group, side)
            if markers and not spot.side:
                new = marked(self.today[spot.start : spot.end], new, ending(self.today))
            parts += [self.today[at : spot.start], new]
            at = spot.end
        return join(chained([*parts, self.today[at:]]))


_latest: deque[Placement] = deque(maxlen=2)


def marked(yours: Lines, theirs: Lines, eol: bytes) -> list[bytes]:
    return [b"<<<<<<< yours" + eol, *yours, b"=======" + eol, *theirs, b">>>>>>> agent" + eol]


def join(lines: Lines) -> bytes:
    """Never makes one line of two: an unended line that is no longer the last gets an ending."""
    if isinstance(lines, LongText):  # It has no such line.
        return lines.data
    eol = ending(lines)
    ended = (line if line.endswith(b"\n") else line + eol for line in lines[:-1])
    return b"".join((*ended, *lines[-1:]))


def place(anchor: Anchor, today: Lines) -> Placement:
    # After a keystroke, the document and its run's summary both ask.
    for known in tuple(_latest):
        if known.anchor is anchor and (known.today is today or known.today == today):
            return known
    spots = _may_be_unedited(anchor, today) and unedited(anchor, today)
    placement = Placement(anchor, today, spots or _edited(anchor, today))
    _latest.append(placement)
    return placement


def forget(anchor: Anchor) -> None:
    """Let go of the texts that it was last placed in."""
    if any(known.anchor is anchor for known in tuple(_latest)):
        _latest.clear()


def _may_be_unedited(anchor: Anchor, today: Lines) -> bool:
    """False if the text differs above the first hunk or below the last."""
    if not anchor.slots:
        return True
    head, tail = compared(common_ends, anchor.lines, today)
    return head >= anchor.slots[0].start and tail >= len(anchor.lines) - anchor.slots[-1].end


def _edited(anchor: Anchor, today: Lines) -> list[Spot]:
    # Each span ends with how many lines an edit adds there, and the hunk that it is, if any.
    spans = [(a, b, (d - c) - (b - a), -1) for a, b, c, d in compared(diff, anchor.lines, today)]
    spans += [(slot.start, slot.end, 0, index) for index, slot in enumerate(anchor.slots)]
    spans.sort()
    shifts = [0, *accumulate(span[2] for span in spans)]
    spots = [
        Spot(start + shift, end + shift, anchor.slots[hunk].side)
        for (start, end, _, hunk), shift in zip(spans, shifts, strict=False)
        if hunk >= 0
    ]
    census, places = Census(today, others=anchor.census), [span[:2] for span in spans]
    edits = [number for number, span in enumerate(spans) if span[3] < 0]
    for start, end, first, last in windows_around(anchor.lines, places, census, edits, alone=False):
        if hunks := [span[3] for span in spans[first:last] if span[3] >= 0]:
            top, bottom = start + shifts[first], end + shifts[last]
            found = _window(anchor.part(start, end, hunks), today[top:bottom], census)
            for hunk, spot in zip(hunks, found, strict=True):
                region = spot.region[0] + start, spot.region[1] + start
                spots[hunk] = spot._replace(
                    start=spot.start + top, end=spot.end + top, region=region
                )
    return spots


def _window(anchor: Anchor, today: Lines, census: Census) -> list[Spot]:
    if spots := unedited(anchor, today):
        return spots
    spots = likeliest(anchor, today)
    for index in doubtful(anchor, today, spots, census):
        spots[index] = spots[index]._replace(
            side=None, region=anchor.slots[index][:2], is_guess=True
        )
    return spots
