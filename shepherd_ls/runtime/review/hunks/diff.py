"""Line diffs by Git's algorithms. `diff` is the one that `git merge-file` uses."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from shepherd_ls.runtime.review.hunks.lines import Lines as Lines
from shepherd_ls.runtime.review.hunks.lines import common_ends, joined
from shepherd_ls.runtime.review.hunks.lines import split_lines as split_lines

_BLOCK = 256
_SHORT = 1 << 17


class Edit(NamedTuple):
    """Lines `start:end` of one text became lines `new_start:new_end` of the other."""

    start: int
    end: int
    new_start: int
    new_end: int


def diff(old: Lines, new: Lines) -> tuple[Edit, ...]:
    """The edits between two texts, in order, with at least one shared line between any two."""
    if old == new:
        return ()
    limit = min(len(old), len(new))
    head, tail = common_ends(old, new)
    head -= head % _BLOCK
    tail = min(tail, limit - head) // _BLOCK * _BLOCK
    # One shared block stays on each side, so an edit slides as it would in the whole text.
    head, tail = max(head - _BLOCK, 0), max(tail - _BLOCK, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if cut := _cut(old, new):
        a, b = cut
        edits = (*diff(old[:a], new[:b]), *shifted(diff(old[a:], new[b:]), a, b))
    else:
        texts = joined(old), joined(new)
        edits = (_remembered if sum(map(len, texts)) < 4 << 20 else _compare)(*texts)
    return shifted(edits, head, head)


def _cut(old: Lines, new: Lines) -> tuple[int, int] | None:
    """A point that both long texts pass through, so that edits far apart are diffed apart."""
    if min(len(old), len(new)) < 6 * _BLOCK:
        return None
    at, slack = min(len(old), len(new)) // 2, _BLOCK // 4
    block = old[at - _BLOCK : at + _BLOCK]
    fits = [
        other
        for other in range(at - slack, at + slack)
        if new[other] == old[at] and new[other - _BLOCK : other + _BLOCK] == block
    ]
    return (at, fits[0]) if len(fits) == 1 and len(set(block)) > _BLOCK else None


def shifted(edits: Sequence[Edit], old: int, new: int) -> tuple[Edit, ...]:
    return tuple(Edit(a + old, b + old, c + new, d + new) for a, b, c, d in edits)


def patience(old: bytes, new: bytes) -> tuple[Edit, ...]:
    """Pairs the lines that occur once before any others, and ends edits where blocks end."""
    return _compare(old, new, patient=True)


def _compare(old: bytes, new: bytes, *, patient: bool = False) -> tuple[Edit, ...]:
    # Loading libgit2 is a fifth of a short command, so it is asked only where there is a choice.
    if len(old) + len(new) < _SHORT and (edit := only_edit(split_lines(old), split_lines(new))):
        return (edit,)
    return by_libgit2(old, new, patient=patient)


def only_edit(old: Lines, new: Lines) -> Edit | None:
    """The one edit between two texts, if no line of it is in the other text.

    Such an edit can be neither split nor moved, so every algorithm finds it.
    """
    limit = min(len(old), len(new))
    head = next((n for n in range(limit) if old[n] != new[n]), limit)
    tail = next((n for n in range(limit - head) if old[-1 - n] != new[-1 - n]), limit - head)
    gone, came = set(old[head : len(old) - tail]), set(new[head : len(new) - tail])
    if (gone or came) and gone.isdisjoint(new) and came.isdisjoint(old):
        return Edit(head, len(old) - tail, head, len(new) - tail)
    return None


def by_libgit2(old: bytes, new: bytes, *, patient: bool) -> tuple[Edit, ...]:
    from shepherd_ls.runtime.libgit2 import pygit2

    flag = pygit2.enums.DiffOption.FORCE_TEXT
    if patient:
        flag |= pygit2.enums.DiffOption.PATIENCE | pygit2.enums.DiffOption.INDENT_HEURISTIC
    edits = []
    for hunk in pygit2.Patch.create_from(old, new, flag=flag, context_lines=0).hunks:
        # An empty range is numbered by the line before it.
        start = hunk.old_start - bool(hunk.old_lines)
        new_start = hunk.new_start - bool(hunk.new_lines)
        edits.append(Edit(start, start + hunk.old_lines, new_start, new_start + hunk.new_lines))
    return tuple(edits)


# Several proposals on one file ask the same question after each keystroke.
_remembered = lru_cache(maxsize=16)(_compare)
