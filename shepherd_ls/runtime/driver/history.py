"""Moving a run's head. The caller owns the run. Neither move touches the user's files."""

from __future__ import annotations

from shepherd_ls.runtime.driver.context import RunContext
from shepherd_ls.runtime.effects import undo_log
from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.review.rebase import partial
from shepherd_ls.runtime.trace.payloads import Note, Revert
from shepherd_ls.runtime.trace.step import Step


def rewind(context: RunContext, target: int, reason: str) -> Step:
    log = context.log
    warnings = undo_log.left_in_force(log, log.step(target).n)
    if accepted := sorted(set(context.proposal.accepted_beyond(target).values())):
        warnings.append(
            f"Accepted hunks of reverted steps are still in {', '.join(accepted)}. "
            f"`shepherd-ls undo {log.id}` takes them out."
        )
    step = log.append(Revert(target, reason, warnings, accepted), parent=target)
    undo_log.settle(log, context.effect)
    return step


def merge(context: RunContext, other: Proposal) -> Step:
    """Add another run's changes, less those discarded. Raises ConflictError where they overlap."""
    log = context.log
    head = log.chain()[-1]
    base, before = log.snapshots(head)
    hunks = [hunk.id for file in other.files for hunk in file.hunks if hunk.state != "discarded"]
    after = partial(other, hunks, before, is_today=False)
    files = [change.path for change in changes(context.layer_store, before, after, base).files]
    words = f"The changes of another run were merged in: {', '.join(files)}"
    note = Note(words if files else "Another run had no changes to merge in.", "runtime", files)
    return log.append(note, head.state._replace(snapshot=after.save(log.store)))
