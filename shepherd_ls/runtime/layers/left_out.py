"""Telling the user what is not in a proposal, and where that rests on a guess."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Mapping

from shepherd_ls.runtime.layers.ignore import is_secret
from shepherd_ls.runtime.layers.snapshot import Doubt, Snapshot, child

MOST = 100
_FEW = 10

_CAUSES: dict[Doubt, tuple[str, str]] = {
    "unreadable": ("cannot be read", "`git status` tells what is wrong with it."),
    "sparse": (
        "is sparse, and leaves out a folder that is on disk",
        "`git sparse-checkout add` with that folder brings it in.",
    ),
}


def shortened(paths: Mapping[str, str]) -> tuple[str, ...]:
    """At most `MOST` names for these paths, each of which maps to its ignored folder, if any.

    A name that ends in `/` stands for many files in such a folder. The prominent names come
    first, so that a thousand object files do not push `.env` off the list.
    """
    held = Counter(paths.values())
    few = _FEW if sum(count if count <= _FEW else 1 for count in held.values()) <= MOST else 1
    names = {f"{top}/" if top and held[top] > few else path for path, top in paths.items()}
    return tuple(heapq.nsmallest(MOST, names, key=_prominence))


def _prominence(name: str) -> tuple[bool, bool, int, str]:
    """Sorts first what the user is likeliest to miss: secrets, whole folders, shallow paths."""
    return not is_secret(name.rpartition("/")[2]), not name.endswith("/"), name.count("/"), name


def index_warnings(base: Snapshot) -> list[str]:
    """Where Git's index could not say what is tracked, when the user's files were frozen."""
    return [
        f"Git's index {child(each.git, 'index')} {_CAUSES[each.doubt][0]}, so ignored files that "
        "it may track are proposed if the run changes them, and those named like secrets are "
        f"hidden even if tracked. {_CAUSES[each.doubt][1]}"
        for tree in base.trees
        for each in tree.checkouts
        if each.doubt
    ]
