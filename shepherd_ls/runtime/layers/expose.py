"""The `expose` setting: ignored secrets that the user lets runs read after all.

An exposed secret shows through from the real folder, so no copy of it is kept with the run. It is
worked out whenever a jail loads a state, so taking the setting away also hides it from older runs.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from shepherd_ls.runtime.layers.gitfiles.wildcards import matches
from shepherd_ls.runtime.layers.snapshot import Snapshot, parents


def with_exposed(snapshot: Snapshot, patterns: Sequence[str]) -> Snapshot:
    """Of the workspace's secrets, just those show that a pattern names, or names a folder of."""
    tree = snapshot.tree()
    if not tree.secrets:
        return snapshot
    exposed = (
        path
        for path in tree.secrets
        for pattern in map(os.fsencode, patterns)
        if any(matches(pattern, os.fsencode(way)) for way in (*parents(path), path))
    )
    live = set(tree.live).difference(tree.secrets).union(exposed)
    return snapshot.with_tree(replace(tree, live=tuple(sorted(live))))
