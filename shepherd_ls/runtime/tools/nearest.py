"""Finding the lines that a failed `replace` most likely meant."""

from __future__ import annotations

import heapq
from collections import Counter
from difflib import SequenceMatcher, get_close_matches

_ALIKE = 0.6
_COMPARED = 40
"""Lines. The comparison is slow, and it runs on the host."""


def nearest(lines: list[str], wanted: list[str]) -> range | None:
    """The indexes of the stretch of `lines` that is most like `wanted`, if any is close."""
    bare, sought = ([" ".join(each.split())[:200] for each in side] for side in (lines, wanted))
    places: dict[str, list[int]] = {}
    for index, line in enumerate(bare):
        places.setdefault(line, []).append(index)
    votes: Counter[int] = Counter()
    # Long lines say the most. Each votes for the starts that would put it on a line like it.
    for offset in heapq.nlargest(8, range(len(sought)), key=lambda at: len(sought[at])):
        if line := sought[offset]:
            for alike in [line] if line in places else _alike(line, list(places)):
                votes.update(max(index - offset, 0) for index in places[alike])

    def likeness(start: int) -> float:
        pairs = zip(sought[:_COMPARED], bare[start : start + _COMPARED], strict=False)
        return sum(len(one) * SequenceMatcher(None, one, other).ratio() for one, other in pairs)

    best = max((start for start, _ in votes.most_common(5)), key=likeness, default=None)
    return None if best is None else range(best, min(best + len(sought), len(lines)))


def _alike(line: str, others: list[str]) -> list[str]:
    if holders := [other for other in others if line in other]:
        return holders[:3]
    words = set(line.split())
    likely = heapq.nlargest(300, others, key=lambda other: len(words.intersection(other.split())))
    return get_close_matches(line, likely, 3, _ALIKE)
