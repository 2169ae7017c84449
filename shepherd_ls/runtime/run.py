"""A run: a moving head on the tree of steps, with a proposal that follows it."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.effects import undo_log
from shepherd_ls.runtime.errors import StoreError, UsageError
from shepherd_ls.runtime.review.apply.plan import Names, Plan
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.log import ACTIVE, Log, Status
from shepherd_ls.runtime.trace.payloads import Json
from shepherd_ls.runtime.trace.step import Step, with_share

if TYPE_CHECKING:
    from shepherd_ls.runtime.driver.driver import Driver
    from shepherd_ls.runtime.jail.outcome import Outcome
    from shepherd_ls.runtime.providers.provider import Provider
    from shepherd_ls.runtime.supervision.verdicts import Supervisor
    from shepherd_ls.runtime.tasks.task import Task
    from shepherd_ls.runtime.trace.events import Listener
    from shepherd_ls.runtime.workspace import Workspace

_DETAILS = (
    *("task", "title", "model", "result", "error", "exit_code", "isolation", "diverged_at"),
    *("replay_of", "attempt_of", "ranking"),
)


class Run:
    """Every property reads the store, so it is current whichever process drives the run.

    The driver is imported where it is used: reviewing a run needs neither a jail nor an agent.
    """

    def __init__(self, workspace: Workspace, log: Log) -> None:
        self.workspace = workspace
        self.log = log
        self.id = log.id
        self.proposal: Proposal = _Proposal(self)
        self.driver: Driver | None = None
        self.task: Task | None = None

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.status}>"

    @property
    def status(self) -> Status:
        return self.log.record().status

    @property
    def head(self) -> int | None:
        return self.log.record().head

    @property
    def parent(self) -> str | None:
        return self.log.record().parent

    @property
    def result(self) -> Any:
        """JSON; or of the task's own return type, if the task was passed as a function."""
        value = self.log.record().details.get("result")
        return self.task.result_from_json(value) if self.task and value is not None else value

    @property
    def error(self) -> str | None:
        error: str | None = self.log.record().details.get("error")
        return error

    @property
    def diverged_at(self) -> int | None:
        """For a replay: the first step of the replayed run that came out differently."""
        step: int | None = self.log.record().details.get("diverged_at")
        return step

    @property
    def trace(self) -> list[Step]:
        return self.log.steps()

    @property
    def activity(self) -> str:
        if self.status not in ACTIVE:
            return ""
        if self.driver and self.driver.is_alive and self.driver.activity:
            return self.driver.activity
        head = self.log.head()
        if head and isinstance(head.payload, payloads.ToolRequest):
            return head.payload.summary
        return "Working" if head else "Taking a snapshot"

    def step(self, n: int | None = None) -> Step:
        """Step `n`, or the head."""
        return self.log.step((self.head or 0) if n is None else n)

    def wait(self, timeout: float | None = None) -> Run:
        """Return once the run has ended. Raises TimeoutError if it has not by then."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while self.status in ACTIVE or (self.driver and self.driver.is_alive):
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError(f"Run {self.id} is still {self.status} after {timeout:g} s.")
            self._pause()
        return self

    def events(self) -> Iterator[Step]:
        """Every step from the first, then each new one as it comes, until the run ends."""
        seen = 0
        while True:
            ended = self.status not in ACTIVE
            steps = self.trace[seen:]
            yield from steps
            seen += len(steps)
            if ended:
                return
            self._pause()

    def stop(self) -> Run:
        """End the run. Its work so far stays as a proposal."""
        if self.driver and self.driver.is_alive:
            self.driver.stop()
            if not self.driver.is_current:
                self.driver.ended.wait()
        elif self.status in ACTIVE:
            number = self.log.post("stop")
            self.wait()
            self.log.dismiss(number)
        return self

    def note(self, text: str) -> Run:
        """Tell a running agent something before its next turn."""
        if not isinstance(text, str) or not text.strip():
            raise UsageError("The note is empty. Say what the agent should know.")
        if self.status not in ACTIVE:
            raise UsageError(f"Run {self.id} is {self.status}. Resume it with a prompt instead.")
        self.log.post("note", text=text)
        return self

    def approve(self) -> Run:
        from shepherd_ls.runtime.lifecycle import control

        control.answer(self.log, "approve")
        return self

    def deny(self, reason: str = "") -> Run:
        from shepherd_ls.runtime.lifecycle import control

        control.answer(self.log, "deny", reason)
        return self

    def fork(
        self,
        step: int,
        prompt: str | None = None,
        *,
        provider: Provider | None = None,
        model: str | None = None,
        supervisor: Supervisor | Sequence[Supervisor] | None = None,
        serves: Run | None = None,
        listener: Listener | None = None,
        attended: bool | None = None,
        wait: bool = True,
    ) -> Run:
        """A new run from just after a step. It keeps this run's grants and supervisors.

        A meta-agent names its own run as `serves`: the fork then stops when that run does.
        """
        from shepherd_ls.runtime.lifecycle import resume

        wishes = resume.Wishes(prompt, provider, model, supervisor, listener, attended)
        with self.log.held():
            run = resume.fork(self, step, wishes, serves)
        run.task = self.task
        return run.wait() if wait else run

    def revert(self, step: int, reason: str = "") -> Run:
        """Move the head back to just after a step. A running agent goes on from there."""
        from shepherd_ls.runtime.lifecycle import control

        control.revert(self, step, reason)
        return self

    def replay(
        self,
        *,
        refresh: bool = False,
        buffers: Mapping[str, str] | None = None,
        listener: Listener | None = None,
        wait: bool = True,
    ) -> Run:
        """A new run that makes the recorded calls again; with `refresh`, on today's files."""
        from shepherd_ls.runtime.lifecycle import resume

        with self.log.held():
            run = resume.start_replay(self, listener, buffers, refresh=refresh)
        return run.wait() if wait else run

    def resume(
        self,
        prompt: str | None = None,
        *,
        provider: Provider | None = None,
        model: str | None = None,
        supervisor: Supervisor | Sequence[Supervisor] | None = None,
        buffers: Mapping[str, str] | None = None,
        listener: Listener | None = None,
        attended: bool | None = None,
        wait: bool = True,
    ) -> Run:
        """Go on where the run ended; with a prompt, on today's files and knowing the review."""
        from shepherd_ls.runtime.lifecycle import resume

        wishes = resume.Wishes(prompt, provider, model, supervisor, listener, attended)
        resume.resume(self, wishes, buffers)
        return self.wait() if wait else self

    def merge(self, other: Run) -> Run:
        """Add another run's changes to this proposal. Raises ConflictError where they overlap."""
        from shepherd_ls.runtime.lifecycle import control

        with self.log.store.busy(), other.log.held():
            control.merge(self, other)
        return self

    def rank(self, attempts: Sequence[Json]) -> None:
        """Publish a meta-agent's scores, best first, for the editors and the command line."""
        self.log.update(ranking=[{**row, "rank": n} for n, row in enumerate(attempts, 1)])

    def undo_effects(self) -> list[str]:
        """Call the undos that are owed, failed ones included. Says what is still not undone."""
        undo_log.settle(self.log, self.workspace.effect, retry=True)
        return undo_log.problems(self.log)

    def try_(
        self,
        argv: Sequence[str],
        *,
        step: int | None = None,
        hunks: Collection[str] | None = None,
        merged: bool = False,
        buffers: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        listener: Listener | None = None,
    ) -> Outcome:
        """Run a command in the proposal, in some of its hunks, or merged with today's files."""
        from shepherd_ls.runtime.lifecycle.try_command import try_in

        with self.log.held():
            return try_in(self, argv, step, hunks, merged, buffers, stdin, listener)

    def read(self, path: str, step: int | None = None, *, base: bool = False) -> bytes:
        """A file as the run has it; with `base`, as the user had it. A link gives its target."""
        from shepherd_ls.runtime.layers.read_file import read

        with self.log.held():
            data = read(
                self.workspace.layer_store, self.log.snapshots(self.step(step))[not base], path
            )
        if data is None:
            where = "" if step is None else f" at step {step}"
            raise UsageError(f"Run {self.id} has no file {path!r}{where}. Check the path.")
        return data

    def diff(self, step: int | None = None, *, against: Run | None = None) -> bytes:
        """A Git patch: of the proposal, of one step alone, or from another run to this one."""
        from shepherd_ls.runtime.review.patch.write import write_patch

        if step is None and against is None:
            return self.proposal.patch()
        at = self.step(step)
        before = against.step() if against else self.step(at.n if at.parent is None else at.parent)
        snapshots = (self.log.snapshots(each)[1] for each in (before, at))
        with self.log.held(), (against or self).log.held():
            return write_patch(self.workspace.layer_store, *snapshots)

    def export_jsonl(self) -> bytes:
        """The run, then each of its steps, one JSON value a line."""
        values = [self.to_json(), *(step.to_json() for step in self.trace)]
        return "".join(json.dumps(value) + "\n" for value in values).encode()

    def export_branch(self, name: str | None = None) -> str:
        """Make a Git branch with a commit for each step that changed files. Returns its name."""
        from shepherd_ls.runtime.review.patch.branch import export_branch

        name = name or f"shepherd/{self.id}"
        with self.log.held():
            export_branch(self.workspace.layer_store, self.log, name)
        return name

    def to_json(self, buffers: Mapping[str, str] | None = None) -> Json:
        record, steps = self.log.record(), self.trace
        usage = Counter(dict.fromkeys(("input", "output", "cache_read", "cache_write"), 0))
        for step in steps:
            if step.run == self.id:
                usage.update(getattr(step.payload, "usage", {}))
        waiting = record.details.get("waiting") if record.status == "waiting" else None
        warnings = [*record.details.get("warnings", ()), *self._warnings(steps)]
        try:
            left_out, files = self.proposal.left_out, self.proposal.review(buffers)
            earlier = self.proposal.earlier
        except StoreError as damage:  # One damaged run must not hide the others from a list.
            left_out, files, earlier, warnings = 0, [], [], [str(damage), *warnings]
        return {
            "id": self.id,
            "status": record.status,
            "parent": record.parent,
            "forked_at": record.forked_at,
            "head": record.head,
            "created": record.created,
            "updated": record.updated,
            **{key: record.details.get(key) for key in _DETAILS},
            "activity": self.activity,
            "waiting": waiting and {"effect": waiting["effect"], "input": waiting["input"]},
            "usage": with_share(dict(usage)),
            "warnings": warnings,
            "left_out": left_out,
            "files": [file.to_json() for file in files],
            "earlier": [file.to_json() for file in earlier],
        }

    def _warnings(self, steps: Sequence[Step]) -> list[str]:
        last = next((step.payload for step in reversed(steps) if step.kind != "effect"), None)
        reverted = last.warnings if isinstance(last, payloads.Revert) else []
        refusals = (
            connection["cure"]
            for step in steps
            for connection in getattr(step.payload, "network", ())
            if step.active and not connection["allowed"]
        )
        return [*reverted, *list(dict.fromkeys(refusals))[:5], *undo_log.problems(self.log)]

    def _pause(self) -> None:
        if self.driver and self.driver.is_alive:
            self.driver.ended.wait(0.02)
        else:
            time.sleep(0.02)


class _Proposal(Proposal):
    """Discarding all of a run also takes back its effects."""

    def __init__(self, run: Run) -> None:
        super().__init__(run.log, run.workspace.layer_store, run.workspace.freeze)
        self._workspace = run.workspace

    def discard(self, paths: Names | None = None, hunks: Names | None = None) -> Plan:
        plan = super().discard(paths, hunks)
        acted = any(step.kind == "effect" for step in self.log.steps())
        if acted and all(file.state == "discarded" for file in self.files):
            self.log.update(discarded_at=self.log.record().head)
            undo_log.settle(self.log, self._workspace.effect, retry=not plan.hunks)
        return plan
