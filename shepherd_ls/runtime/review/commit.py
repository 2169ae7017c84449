"""Finishing a plan: writing its files and recording its step, as one."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.apply import journal
from shepherd_ls.runtime.review.apply.plan import Plan, emptied
from shepherd_ls.runtime.review.heads import Heads
from shepherd_ls.runtime.review.hunks.content import FileEdit
from shepherd_ls.runtime.trace import payloads


def commit(heads: Heads, plan: Plan, edits: Sequence[FileEdit], only: Collection[str]) -> Plan:
    """Make `edits` and record the hunks `only`. Gives what was done. Hold `journal.exclusive`."""
    log, decisions = heads.log, heads.latest().decisions
    if plan.kind == "amend":
        from shepherd_ls.runtime.review import amend

        last = decisions.last(log.id)
        if not last or last.n != plan.undoes:
            return plan
        with amend.owning(log):
            return amend.undo(heads, last)
    chosen = set(only).intersection(plan.hunks)
    made = tuple(edit for edit in plan.edits if chosen.intersection(edit.hunks))
    if not (chosen or edits):
        return replace(plan, edits=(), hunks=())
    # Another editor may have recorded the same decision since the plan was made.
    if plan.undoes is None:
        chosen -= {hunk for hunk, when in decisions.accepted.items() if when.step > plan.on}
    else:
        chosen.intersection_update(decisions.in_force(log.step(plan.undoes)))
    done = replace(plan, edits=made, hunks=tuple(hunk for hunk in plan.hunks if hunk in chosen))
    base, snapshot = log.snapshots(log.step(plan.on))
    # A file that the user has moved is recorded under the name that was written.
    places = {hunk: edit.path for edit in made for hunk in edit.hunks}
    files = sorted({places.get(h) or plan.paths[h] for h in done.hunks if h in plan.paths})
    payload: payloads.Payload
    if plan.undoes is None:
        kept = [each for each in plan.kept if chosen.intersection(each["hunks"])]
        payload = payloads.Accept(list(done.hunks), files, {"on": plan.on, "kept": kept})
    else:
        payload, snapshot = payloads.Undo(plan.undoes, list(done.hunks), files), base
    for path in {path for edit in edits for path in (edit.source, edit.path)}:
        if not (located := snapshot.locate(path)) or located[0].git or not located[1]:
            raise UsageError(f"{path!r} is never written: it is outside the run's folders.")
    prune = _absent(heads.layer_store, snapshot, emptied([*made, *edits]))
    step = journal.write(log.store, edits, prune, lambda: log.append(payload).n if chosen else None)
    return replace(done, step=step)


def _absent(layer_store: LayerStore, snapshot: Snapshot, folders: Sequence[str]) -> list[str]:
    """Those of the folders that the snapshot lacks. Both lists have the innermost first."""
    absent: set[str] = set()
    for folder in reversed(folders):
        if folder.rpartition("/")[0] in absent:
            absent.add(folder)
        elif (located := snapshot.locate(folder)) and located[1]:
            entry = layer_store.entry(*located)
            absent.update(() if entry and entry.is_folder else [folder])
    return [folder for folder in folders if folder in absent]
