"""The tokens and the money that some steps took."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TypedDict, cast

from shepherd_ls.runtime.trace.payloads import Compact, Model, Payload


class Usage(TypedDict, total=False):
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_share: float | None
    """The share of the input that the provider read from its cache."""
    cost: float | None
    """In US dollars. Null if the price, or the count, of any part is unknown."""


def usage_of(payloads: Iterable[Payload]) -> Usage:
    turns = [each for each in payloads if isinstance(each, Model | Compact) and each.usage]
    counts = Counter(dict.fromkeys(("input", "output", "cache_read", "cache_write"), 0))
    for turn in turns:
        counts.update(turn.usage)
    taken = counts["input"] + counts["cache_read"] + counts["cache_write"]
    costs = [turn.cost for turn in turns if turn.cost is not None]
    return cast(
        Usage,
        {
            **counts,
            "cache_share": round(counts["cache_read"] / taken, 4) if taken else None,
            "cost": round(sum(costs), 8) if len(costs) == len(turns) else None,
        },
    )
