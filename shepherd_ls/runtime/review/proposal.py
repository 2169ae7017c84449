"""A run's changes, for the user to accept or discard."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.apply import journal
from shepherd_ls.runtime.review.apply import plan as plans
from shepherd_ls.runtime.review.apply.plan import Names, Plan
from shepherd_ls.runtime.review.hunks.content import Buffers, Content, FileEdit
from shepherd_ls.runtime.review.hunks.cut import Changeset
from shepherd_ls.runtime.review.hunks.view import FileReview, HunkReview
from shepherd_ls.runtime.review.merge.decisions import Decisions, made_on
from shepherd_ls.runtime.review.merge.file_status import Resolve
from shepherd_ls.runtime.review.merge.files import LiveFiles
from shepherd_ls.runtime.review.merge.moves import Moves
from shepherd_ls.runtime.review.merge.status import ReviewStatus
from shepherd_ls.runtime.review.patch.write import render_patch
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step

__all__ = ["Buffers", "Content", "FileEdit", "FileReview", "HunkReview", "Plan", "Proposal"]


class Head(NamedTuple):
    """A run's proposal as of its last step. A run with no steps yet has an empty one."""

    step: Step | None
    changeset: Changeset
    decisions: Decisions


class Proposal:
    """Follows the run's head. Any thread or process may use it, also while the run goes on."""

    def __init__(self, log: Log, layer_store: LayerStore, today: Callable[[], Snapshot]) -> None:
        self.log = log
        self.layer_store = layer_store
        self._moves = Moves(layer_store, today)
        self._mutex = threading.Lock()
        self._head = Head(None, Changeset(layer_store, Snapshot(()), Snapshot(())), Decisions(()))

    @property
    def files(self) -> list[FileReview]:
        return self.review()

    @property
    def left_out(self) -> int:
        """How many of the run's writes are not proposed: ignored, in `.git`, too large or odd."""
        return self.head().changeset.left_out

    @property
    def paths(self) -> set[str]:
        """Where its files are, old and new. Reads no file."""
        return {*self.head().changeset.by_path, *self._moves.known.values()}

    def size(self) -> tuple[int, int]:
        """The lines and the bytes that it adds or removes."""
        lines = size = 0
        for file in self.head().changeset.files:
            for hunk in file.hunks:
                lines += len(hunk.old) + len(hunk.new)
                if hunk.kind == "file":
                    size += sum(len(side.data) for side in (file.old, file.new) if side)
                else:
                    size += sum(map(len, (*hunk.old, *hunk.new)))
        return lines, size

    def patch(self) -> bytes:
        """All of the run's changes, whatever was decided, as a patch that `git apply` takes."""
        return render_patch(self.head().changeset)

    def review(self, buffers: Buffers | None = None) -> list[FileReview]:
        status = self._status(self.head(), buffers)
        return [status.review(change) for change in status.changeset.files]

    def review_file(self, path: str, buffers: Buffers | None = None) -> FileReview | None:
        """The file that has, had or would have this path."""
        status = self._status(self.head(), buffers)
        changeset = status.changeset
        if change := changeset.by_path.get(path):
            return status.review(change)
        located = changeset.base.locate(path)
        if located and not self.layer_store.entry(
            *located
        ):  # It is new, so it may be a moved file.
            for change in changeset.files:
                missing = change.new and not status.files.is_saved(change.source)
                if missing and status.location(change) == path:
                    return status.review(change)
        return None

    def accept(
        self,
        paths: Names = (),
        hunks: Names = (),
        *,
        resolve: Resolve | None = None,
        buffers: Buffers | None = None,
    ) -> Plan:
        """Merge files, folders or hunks into the workspace; by default, all but flagged files.

        A conflict raises ConflictError and writes nothing, unless `resolve` says to take only
        the `clean` hunks, to take `theirs`, or to write `markers`.
        """
        with journal.exclusive(self.log.store):
            plan = self.plan_accept(paths, hunks, resolve=resolve, buffers=buffers)
            self._commit(plan, plan.edits, plan.hunks)
        return plan

    def discard(self, paths: Names = (), hunks: Names = ()) -> Plan:
        """Turn down hunks that are pending or conflict. No file is touched."""
        with journal.exclusive(self.log.store):
            status = self._status(self.head(), None)
            choice = plans.choose(status, paths, hunks)
            chosen: dict[str, str] = {}
            for change in status.changeset.files:
                for hunk in change.hunks:
                    state = choice.covers(change, hunk.id) and status.state(change, hunk)
                    if state == "accepted" and hunk.id in choice.named:
                        raise UsageError(
                            f"Hunk {hunk.id} is already in {change.path}. Undo takes it out again."
                        )
                    if state in ("pending", "conflict"):
                        chosen[hunk.id] = change.path
            if chosen:
                self.log.append(payloads.Discard(list(chosen), sorted(set(chosen.values()))))
        return Plan(hunks=tuple(chosen), paths=chosen)

    def undo(self, buffers: Buffers | None = None) -> Plan:
        """Take back the run's last accept or discard. Edits made since then stay."""
        with journal.exclusive(self.log.store):
            plan = self.plan_undo(buffers)
            self._commit(plan, plan.edits, plan.hunks)
        return plan

    def comment(self, hunk: str, text: str) -> None:
        """Leave words on a hunk for the agent to read when the run is resumed."""
        if not text.strip():
            raise UsageError("The comment is empty. Say what should change in the hunk.")
        changeset = self.head().changeset
        hunk = plans.find_hunk(changeset, hunk)
        self.log.append(payloads.Comment(hunk, changeset.by_hunk[hunk].path, text))

    def plan_accept(
        self,
        paths: Names = (),
        hunks: Names = (),
        *,
        resolve: Resolve | None = None,
        buffers: Buffers | None = None,
    ) -> Plan:
        head = self.head()
        status = self._status(head, buffers, fresh=True)
        plan = plans.accept(status, plans.choose(status, paths, hunks), resolve)
        return replace(plan, on=head.step.n if head.step else 0)

    def plan_undo(self, buffers: Buffers | None = None) -> Plan:
        decisions = self.head().decisions
        if not (step := decisions.last(self.log.id)):
            raise UsageError(f"Run {self.log.id} has no accept or discard to undo.")
        hunks, then = decisions.in_force(step), self._at(made_on(step))
        if isinstance(step.payload, payloads.Accept):
            status = self._status(then, buffers, fresh=True)
            plan = plans.undo(status, hunks, step.payload.details.get("kept", ()))
        else:
            known = then.changeset.by_hunk
            plan = Plan(hunks=tuple(hunks), paths={h: known[h].path for h in hunks if h in known})
        return replace(plan, on=made_on(step), undoes=step.n)

    def commit(
        self,
        plan: Plan,
        *,
        write: Sequence[FileEdit] | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        """Finish a plan: make the edits `write` and record the hunks `only`; by default, all.

        An editor makes the other edits itself, and leaves out the hunks that it failed to apply.
        """
        with journal.exclusive(self.log.store):
            self._commit(
                plan, plan.edits if write is None else write, plan.hunks if only is None else only
            )

    def accepted_beyond(self, step: int) -> dict[str, str]:
        """Accepted hunks that a step's proposal lacks, and their files. A revert leaves them."""
        steps = self.log.steps()
        then = self._at(self.log.step(step).n)
        beyond: dict[str, str] = {}
        for each in steps:
            if not isinstance(each.payload, payloads.Accept):
                continue
            if each.n < then.decisions.round:  # It is part of that step's base.
                continue
            made = self._at(made_on(each))
            status = self._status(made, None)
            for key in made.decisions.in_force(each):
                change = made.changeset.by_hunk[key]
                hunk = next(hunk for hunk in change.hunks if hunk.id == key)
                if key not in then.changeset.by_hunk and status.state(change, hunk) == "accepted":
                    beyond[key] = change.path
        return beyond

    def head(self) -> Head:
        with self._mutex:
            step, known = self.log.head(), self._head
            if step and (known.step is None or known.step.n != step.n):
                steps = self.log.steps()
                self._head = Head(steps[-1], self._changeset(steps[-1]), Decisions(steps))
            return self._head

    def _changeset(self, step: Step) -> Changeset:
        known = self._head
        if known.step and known.step.state[:2] == step.state[:2]:
            return known.changeset
        with self.log.held():
            base, snapshot = map(self.layer_store.require, self.log.snapshots(step))
            return Changeset(self.layer_store, base, snapshot, known.changeset)

    def _at(self, n: int) -> Head:
        """The proposal of an earlier step, with all that was decided about it up to now."""
        steps = self.log.steps()
        return Head(steps[n], self._changeset(steps[n]), Decisions(steps, n))

    def _status(self, head: Head, buffers: Buffers | None, *, fresh: bool = False) -> ReviewStatus:
        files = LiveFiles(self.log.store, buffers)
        moved = self._moves.finder(head.changeset, files, fresh=fresh)
        return ReviewStatus(head.changeset, head.decisions, files, moved)

    def _commit(self, plan: Plan, edits: Sequence[FileEdit], only: Collection[str]) -> None:
        chosen = set(only).intersection(plan.hunks)
        if not (chosen or edits):
            return
        # Another editor may have recorded the same decision since the plan was made.
        decisions = self.head().decisions
        if plan.undoes is None:
            chosen -= {hunk for hunk, when in decisions.accepted.items() if when.step > plan.on}
        else:
            chosen.intersection_update(decisions.in_force(self.log.step(plan.undoes)))
        hunks = [hunk for hunk in plan.hunks if hunk in chosen]
        files = sorted({plan.paths[hunk] for hunk in hunks if hunk in plan.paths})
        base, snapshot = self.log.snapshots(self.log.step(plan.on))
        payload: payloads.Payload
        if plan.undoes is None:
            kept = [each for each in plan.kept if chosen.intersection(each["hunks"])]
            payload = payloads.Accept(hunks, files, {"on": plan.on, "kept": kept})
        else:
            payload, snapshot = payloads.Undo(plan.undoes, hunks, files), base
        for path in {path for edit in edits for path in (edit.source, edit.path)}:
            if not (located := snapshot.locate(path)) or located[0].git or not located[1]:
                raise UsageError(f"{path!r} is never written: it is outside the run's folders.")
        made = [edit for edit in plan.edits if chosen.intersection(edit.hunks)]
        prune = [
            folder
            for folder in plans.emptied([*made, *edits])
            if (located := snapshot.locate(folder))
            and located[1]
            and not ((entry := self.layer_store.entry(*located)) and entry.is_folder)
        ]
        journal.write(self.log.store, edits, prune, lambda: hunks and self.log.append(payload))
