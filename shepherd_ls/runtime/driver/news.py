"""What the agent is told after a call, beside its output: the files changed, and new guides.

The words are stored with the step, so a later release cannot change a fork's prefix by rewording.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.layers.changes import Change, Changes
from shepherd_ls.runtime.tools.guides import guides_on_the_way, quoted
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.trace.wording import some

_MOST_NAMES = 40
_MOST_PATHS = 200


def changed_files(made: Changes, before: int | None) -> str:
    """`before` is the step that `rewind` would undo them with, if the agent has that tool."""
    parts = []
    if made.files:
        parts.append(f"Changed: {some([_named(each) for each in made.files], _MOST_NAMES)}.")
    if made.left_out:
        parts.append(f"Changed, but left out of the proposal: {some(made.left_out_paths, 8)}.")
    if parts and before is not None:
        parts.append(f"Step {before} is the state before this call.")
    return readable(os.fsencode(f"[{' '.join(parts)}]")) if parts else ""


def new_guides(
    jail: Jail, chain: Sequence[Step], request: p.ToolRequest, made: Changes
) -> dict[str, str]:
    """By path, the guides of the folders that a call touched, less those that the agent has."""
    touched = [*_paths(jail, request), *(each.path for each in made.files)][:_MOST_PATHS]
    found = guides_on_the_way(jail.layer_store, jail.base, touched)
    known: set[str] = set()
    for step in reversed(chain):
        if found.keys() <= known:
            break
        if isinstance(step.payload, p.Compact):
            known.update(getattr(chain[0].payload, "guides", ()))
            break
        known.update(getattr(step.payload, "guides", ()))
    return {path: quoted(path, text) for path, text in found.items() if path not in known}


def _named(change: Change) -> str:
    return change.path + (" (new)" if not change.old else " (deleted)" if not change.new else "")


def _paths(jail: Jail, request: p.ToolRequest) -> Iterator[str]:
    """Any word of a command may be a path. One that is none leads to no guide."""
    folder, given = str(jail.root), request.input
    words = [given.get(key) for key in ("path", "source", "destination")]
    if request.tool == "bash":
        folder = jail.folder
        words = [".", *re.findall(r"[^\s'\"`;|&<>()=]+", str(given.get("command"))[:2000])]
    for word in words:
        if isinstance(word, str) and word.isprintable():
            yield os.path.relpath(os.path.join(folder, word), jail.root)
