"""Diffs that follow the structure of code, and the part of a diff that is beyond doubt.

A plain diff pairs any two equal lines, so it will take the `return 0;` of one function for that of
the next. Here lines are first paired only within the same scope, and what is left is paired by text
alone, as under a changed heading. That costs more, so it is done in *windows*: the stretches around
a plain diff's edits, parted by enough lines that occur only once.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import NamedTuple

from shepherd_ls.runtime.review.hunks.diff import Edit, Lines, diff, patience, shifted
from shepherd_ls.runtime.review.hunks.lines import repeats_in
from shepherd_ls.runtime.review.hunks.scopes import Scope, name, scopes

Pair = tuple[int, int]
"""A line of one text, and the line of the other that it is taken to be."""
_Scoped = tuple[bytes, Scope]

_FENCE = 3
"""How many rare lines it takes to be sure of a place: to part two windows, or to know a block."""
_WINDOW = 2000
"""A window this long ends at any unchanged line, which keeps the work linear."""
_CELLS = 1 << 28
"""No line of two texts with more pairs than this is certain: the table would not fit in memory."""
_WORD = re.compile(rb"[\w\x80-\xff]")
_AS_SPACE = bytes.maketrans(b"01", b" \t")


def has_words(line: bytes) -> bool:
    return bool(_WORD.search(line))


class Census:
    """How often lines occur in the versions of a file. It counts when it is first asked."""

    def __init__(self, *versions: Lines, others: Census | None = None) -> None:
        """`others` is of further versions, which need not be counted again."""
        self._versions = versions
        self._others = others
        self._rare: dict[bytes, bool] = {}

    @cached_property
    def _tests(self) -> list[Callable[[bytes], bool]]:
        return list(map(repeats_in, self._versions))

    def is_rare(self, line: bytes) -> bool:
        """Whether a line has words, and no version holds it twice."""
        if (rare := self._rare.get(line)) is None:
            rare = self._others.is_rare(line) if self._others else has_words(line)
            for repeats in self._tests if rare else ():
                rare = rare and not repeats(line)
            self._rare[line] = rare
        return rare


class Window(NamedTuple):
    """Lines `start:end` of a text, which hold the spans `first:last`."""

    start: int
    end: int
    first: int
    last: int


def windows(lines: Lines, spans: Sequence[tuple[int, int]], census: Census) -> Iterator[Window]:
    """Gather sorted spans of changed lines. Windows neither overlap nor touch."""
    rare = partial(_fence, lines, census)
    if not spans:
        return
    first, reached = 0, spans[0][0]
    above = rare(range(reached - 1, -1, -1))
    start = above[-1] if len(above) == _FENCE else max(reached - _WINDOW, 0)
    for index, (low, high) in enumerate(spans):
        if low > reached:
            below = rare(range(reached, low))
            above = rare(range(low - 1, reached - 1, -1)) if len(below) == _FENCE else []
            middle = (reached + low) // 2
            if len(above) == _FENCE:
                middle = (below[1] + above[1]) // 2
                yield Window(start, min(below[-1] + 1, middle), first, index)
                first, start = index, max(above[-1], middle + 1)
            elif middle - start > _WINDOW:
                yield Window(start, min(middle, reached + _WINDOW), first, index)
                first, start = index, max(middle + 1, low - _WINDOW)
        reached = max(reached, high)
    below = rare(range(reached, len(lines)))
    end = below[-1] + 1 if len(below) == _FENCE else min(reached + _WINDOW, len(lines))
    yield Window(start, end, first, len(spans))


def windows_around(
    lines: Lines,
    spans: Sequence[tuple[int, int]],
    census: Census,
    wanted: Sequence[int],
    *,
    alone: bool = True,
) -> Iterator[Window]:
    """Some of `windows`, with all that hold a wanted span. No line far from those is looked at.

    Without `alone`, those may be missing that hold only wanted spans.
    """
    reached = list(accumulate((high for _, high in spans), max))

    def is_fenced(index: int) -> bool:
        """Whether a window begins with this span, whatever comes before."""
        if index in (0, len(spans)):
            return True
        gap = range(reached[index - 1], spans[index][0])
        return all(len(_fence(lines, census, way)) == _FENCE for way in (gap, gap[::-1]))

    last = 0
    for index in wanted:
        if index < last:
            continue
        first = next(filter(is_fenced, range(index, -1, -1)))
        last = next(filter(is_fenced, range(index + 1, len(spans) + 1)))
        if not alone and bisect_left(wanted, last) - bisect_left(wanted, first) == last - first:
            continue
        # A neighbour on each side makes the outer windows end where they would among all.
        before = [(reached[first - 1], reached[first - 1])] if first else []
        offset = first - len(before)
        for start, end, a, b in windows(lines, [*before, *spans[first : last + 1]], census):
            if first <= a + offset < last:
                yield Window(start, end, a + offset, b + offset)


def _fence(lines: Lines, census: Census, places: range) -> list[int]:
    """The first few rare lines at these places."""
    found = []
    for at in places[:_WINDOW]:
        if census.is_rare(lines[at]):
            found.append(at)
            if len(found) == _FENCE:
                break
    return found


def structured(old: Lines, new: Lines) -> tuple[Edit, ...]:
    """Like `diff`, but a function that is added or removed is one edit, with its own lines."""
    plain = diff(old, new)
    edits: list[Edit] = []
    for start, end, first, last in windows(old, [edit[:2] for edit in plain], Census(old, new)):
        if last - first == 1 and not _can_slide(old, new, plain[first]):
            edits.append(plain[first])
            continue
        new_start = start + plain[first].new_start - plain[first].start
        new_end = end + plain[last - 1].new_end - plain[last - 1].end
        edits += shifted(by_scope(old[start:end], new[new_start:new_end]), start, new_start)
    return tuple(edits)


def _can_slide(old: Lines, new: Lines, edit: Edit) -> bool:
    """Whether an insertion or a deletion could as well stand a line higher or lower."""
    start, end, new_start, new_end = edit
    if start < end and new_start < new_end:
        return False
    block = old[start:end] or new[new_start:new_end]
    return block[-1] in old[max(start - 1, 0) : start] or block[0] in old[end : end + 1]


def by_scope(old: Lines, new: Lines) -> list[Edit]:
    """The likeliest edits between the two sides of one window."""
    numbers: dict[_Scoped, int] = {}

    def stand_in(key: _Scoped) -> bytes:
        # Git slides an edit by indentation and blank lines, so a stand-in keeps both.
        number, text = numbers.setdefault(key, len(numbers)), key[0].lstrip()
        if text:
            return b"%b%d\n" % (key[0][: -len(text)], number)
        return f"{number:b}\n".encode().translate(_AS_SPACE)

    before, after = (b"".join(map(stand_in, zip(x, scopes(x), strict=True))) for x in (old, new))
    edits: list[Edit] = []
    for edit in patience(before, after):
        removed, added = old[edit.start : edit.end], new[edit.new_start : edit.new_end]
        if set(removed).isdisjoint(added):
            edits.append(edit)
        else:
            edits += shifted(diff(removed, added), edit.start, edit.new_start)
    return edits


def certain(old: Lines, new: Lines, census: Census) -> list[Pair]:
    """The pairs on which all the shortest diffs of a window agree, in order."""
    before, after = (list(zip(lines, scopes(lines), strict=True)) for lines in (old, new))
    pairs = _forced(before, after)
    for start, end, new_start, new_end in list(gaps(pairs, len(old), len(new))):
        found = _across_scopes(before[start:end], after[new_start:new_end], census)
        pairs += [(a + start, b + new_start) for a, b in found]
    return sorted(pairs)


def gaps(pairs: Sequence[Pair], old: int, new: int) -> Iterator[Edit]:
    """What lies between the pairs of two texts of these lengths."""
    for (a, b), (c, d) in pairwise([(-1, -1), *pairs, (old, new)]):
        if c - a > 1 or d - b > 1:
            yield Edit(a + 1, c, b + 1, d)


def _across_scopes(old: Sequence[_Scoped], new: Sequence[_Scoped], census: Census) -> list[Pair]:
    """The certain pairs by text alone, where there is reason to think them one block's lines."""
    blocks: dict[tuple[Scope, Scope], list[Pair]] = {}
    for a, b in _forced([line for line, _ in old], [line for line, _ in new]):
        parting = _parting(old[a][1], new[b][1]) if old[a][0].strip() else ((), ())
        blocks.setdefault(parting, []).append((a, b))

    def is_one_block(was: Scope, now: Scope, pairs: list[Pair]) -> bool:
        rare = sum(census.is_rare(old[a][0]) for a, _ in pairs)
        if rare >= _FENCE or not (was and now):
            return rare >= _FENCE
        # If a heading is in a gap on one side only, it was not edited: these are two blocks.
        sides = (old, was), (new, now)
        if not all(any(x.strip() == scope[-1] for x, _ in lines) for lines, scope in sides):
            return False
        if name(was[-1]) == name(now[-1]):
            return True
        sizes = (
            sum(bool(x.strip()) and inner[: len(scope)] == scope for x, inner in lines)
            for lines, scope in sides
        )
        return rare > 0 and all(size == len(pairs) for size in sizes)  # It was only renamed.

    others = blocks.pop(((), ()), [])
    sound = [pairs for parting, pairs in blocks.items() if is_one_block(*parting, pairs)]
    return [pair for pairs in sound for pair in pairs] + others * (len(sound) == len(blocks))


def _parting(one: Scope, other: Scope) -> tuple[Scope, Scope]:
    """Each scope up to its first heading that the other lacks; empty if there is none."""
    at = 0
    while at < len(one) and one[at : at + 1] == other[at : at + 1]:
        at += 1
    return one[: at + 1] * (at < len(one)), other[: at + 1] * (at < len(other))


def _forced(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """The pairs of every longest common subsequence: those that the two outermost ones share."""
    if not 0 < len(old) * len(new) <= _CELLS:
        return []
    other = {(a, b) for b, a in _outermost(new, old)}
    return [pair for pair in _outermost(old, new) if pair in other]


def _outermost(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Pair]:
    """The longest common subsequence that lies earliest in `new` and latest in `old`.

    This is Hyyrö's bit-parallel table: a row's bit is clear where the length grows.
    """
    places: dict[Hashable, int] = {}
    for at, line in enumerate(new):
        places[line] = places.get(line, 0) | 1 << at
    row = full = (1 << len(new)) - 1
    rows = []
    for line in old:
        matches = row & places.get(line, 0)
        rows.append(row := ((row + matches) | (row - matches)) & full)
    pairs, b = [], len(new)
    for a in reversed(range(len(old))):
        b = (~rows[a] & ((1 << b) - 1)).bit_length()
        if b and old[a] == new[b - 1]:
            b -= 1
            pairs.append((a, b))
    return pairs[::-1]
