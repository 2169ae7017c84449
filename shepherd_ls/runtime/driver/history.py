"""Moving a run's head. The caller owns the run. Neither move touches the user's files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shepherd_ls.runtime.effects import undo_log
from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.review.rebase import partial
from shepherd_ls.runtime.trace.payloads import Note, Revert
from shepherd_ls.runtime.trace.step import Step

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run


def rewind(run: Run, target: int, reason: str) -> Step:
    log = run.log
    warnings = undo_log.left_standing(log, log.step(target).n)
    if accepted := run.proposal.accepted_beyond(target):
        files = ", ".join(sorted(set(accepted.values())))
        warnings.append(
            f"Accepted hunks of reverted steps are still in {files}. "
            f"`shepherd-ls undo {run.id}` takes them out."
        )
    step = log.append(Revert(target, reason, warnings), parent=target)
    undo_log.settle(log, run.workspace.effect)
    return step


def merge(run: Run, other: Run) -> Step:
    """Add another run's changes. Raises ConflictError where the two overlap."""
    log, layer_store = run.log, run.workspace.layer_store
    head = log.chain()[-1]
    base, before = log.snapshots(head)
    hunks = [hunk.id for file in other.proposal.files for hunk in file.hunks]
    after = partial(other.proposal, hunks, before)
    files = [change.path for change in changes(layer_store, before, after, base).files]
    note = Note(f"The changes of another run were merged in: {', '.join(files)}", "runtime", files)
    return log.append(note, head.state._replace(snapshot=after.save(log.store)))
