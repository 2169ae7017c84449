"""Telling which new file is an old one under another name."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Mapping

from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.text import Codec, split_lines

_PAIRS = 10_000
"""Beyond this many pairs, only files of the same name are compared."""
_SIZE = 1 << 20


def match(gone: Mapping[str, Content], new: Mapping[str, Content]) -> dict[str, str]:
    """Old path to new path: equal content first, then texts that are at least half alike."""
    pairs: dict[str, str] = {}
    gone, new = dict(gone), dict(new)

    def pair(source: str, target: str) -> None:
        if source in gone and target in new:
            pairs[source] = target
            del gone[source], new[target]

    # Where case is ignored these two are one file, whatever they hold.
    folded = {path.casefold(): path for path in new}
    for source in list(gone):
        if (target := folded.get(source.casefold())) in new and (
            gone[source].link == new[target].link
        ):
            pair(source, target)
    for key in (posixpath.basename, lambda _: ""):
        equal: dict[tuple[bytes, bool, str], list[str]] = {}
        for path in sorted(new, reverse=True):
            equal.setdefault((new[path].data, new[path].link, key(path)), []).append(path)
        for source, content in list(gone.items()):
            # Empty files are all alike, so only their names can tie them.
            if (content.data or key(source)) and (
                targets := equal.get((content.data, content.link, key(source)))
            ):
                pair(source, targets.pop())
    if gone and new:
        for _, source, target in sorted(_scores(_bags(gone), _bags(new))):
            pair(source, target)
    return pairs


def _bags(files: Mapping[str, Content]) -> dict[str, Counter[bytes]]:
    """Each text's lines, weighed by their length."""
    bags: dict[str, Counter[bytes]] = {}
    for path, content in files.items():
        if content.is_text and 0 < len(content.data) <= _SIZE:
            bag = bags[path] = Counter()
            for line in split_lines(Codec.detect(content.data).unwrap(content.data)):
                bag[line.rstrip()] += len(line.rstrip()) + 1
    return bags


def _scores(
    gone: dict[str, Counter[bytes]], new: dict[str, Counter[bytes]]
) -> list[tuple[float, str, str]]:
    named: dict[str, list[str]] = {}
    for path in new:
        named.setdefault(posixpath.basename(path), []).append(path)
    sizes = {path: bag.total() for path, bag in new.items()}
    few = len(gone) * len(new) <= _PAIRS
    scores = []
    for source, bag in gone.items():
        size = bag.total()
        for target in new if few else named.get(posixpath.basename(source), [])[:20]:
            larger, other = max(size, sizes[target], 1), new[target]
            if 2 * min(size, sizes[target]) >= larger:
                shared = sum(min(bag[line], other[line]) for line in bag.keys() & other.keys())
                if 2 * shared >= larger:
                    scores.append((-shared / larger, source, target))
    return scores
