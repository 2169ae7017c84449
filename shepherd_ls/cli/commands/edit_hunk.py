"""Changing a hunk's proposed lines in the user's editor."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from shepherd_ls.runtime.errors import ShepherdError, UsageError

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.proposal import Plan, Proposal


def edit_hunk(proposal: Proposal, key: str) -> Plan:
    from shepherd_ls.runtime.review.amend import with_lines
    from shepherd_ls.runtime.review.apply.plan import find_hunk

    changeset = proposal.head().changeset
    change = changeset.by_hunk[find_hunk(changeset, key)]
    hunk = next(each for each in change.hunks if each.id == key)
    # The agent chose the file's name, so the editor gets only its suffix, for the colours.
    suffix = Path(change.path).suffix
    fd, name = tempfile.mkstemp(suffix if suffix[1:].isalnum() else "", "shepherd-hunk-")
    draft = Path(name)
    with open(fd, "wb") as file:
        file.writelines(hunk.new)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if status := subprocess.run(
        ["sh", "-c", f'{editor} "$@"', editor, name], check=False
    ).returncode:
        draft.unlink(missing_ok=True)
        raise UsageError(f"`{editor}` exited with {status}, so the hunk is as it was.")
    try:
        done = proposal.amend(change.path, with_lines(change, hunk, draft.read_bytes()))
    except ShepherdError as error:
        raise UsageError(f"{error} Your text is kept in {draft}.") from error
    draft.unlink()
    return done
