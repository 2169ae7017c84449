"""Running a run's recorded calls again, with no model, and finding where they part from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.rewind_call import REWIND
from shepherd_ls.runtime.driver.tool_calls import call_tool
from shepherd_ls.runtime.errors import Failed
from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.layers.snapshot import Entry
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.tasks.call import Call
from shepherd_ls.runtime.tools.toolbox import TOOLS
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.workers.builtin.conversation import THINKING
from shepherd_ls.runtime.workers.command import CommandWorker
from shepherd_ls.runtime.workers.task_body import TaskBodyWorker
from shepherd_ls.runtime.workers.worker import Abilities


@dataclass(frozen=True)
class ReplayWorker:
    source: Log
    refresh: bool
    """On today's files only the names of changed files can be compared, not their bytes."""
    model: ClassVar[None] = None
    abilities: ClassVar[Abilities] = Abilities(
        denies_calls=False, takes_notes=False, forks_conversation=True
    )

    def work(self, driver: Driver) -> None:
        chain = self.source.chain()
        diverged = False
        own = {0: 0}  # For each step of the source, the one here that has its files.
        for before, step in pairwise(chain):
            driver.mailbox.attend()
            own[before.n] = driver.log.chain()[-1].n
            if not isinstance(step.payload, p.Tool):
                _copy(driver, step, refresh=self.refresh)
                continue
            again = _call_again(driver, chain[0], step.payload, own)
            same = (again.exit_code, again.files) == (step.exit_code, step.files)
            if not diverged and not (
                same and (self.refresh or _same_bytes(driver, self.source, step))
            ):
                diverged = True
                with driver.log.editing() as details:
                    details.diverged_at = step.n
        if not diverged:
            recorded = self.source.record().details
            with driver.log.editing() as details:
                details.result, details.exit_code = recorded.result, recorded.exit_code


def _call_again(driver: Driver, first: Step, recorded: p.Tool, own: dict[int, int]) -> p.Tool:
    start = first.payload
    assert isinstance(start, p.Start)
    if recorded.interrupted and not recorded.files:  # The later steps never saw it end.
        return _repeat(driver, recorded)
    if recorded.tool in TOOLS:
        step = call_tool(driver, recorded.call, recorded.tool, recorded.input)
    elif recorded.tool == REWIND.name and driver.offers_own(REWIND.name) and not recorded.exit_code:
        given = recorded.input | {"step": own.get(recorded.input["step"], driver.log.chain()[-1].n)}
        step = call_tool(driver, recorded.call, recorded.tool, given)
    elif recorded.call == "exec" and start.command:
        step = CommandWorker.again(start).call(driver)
    elif recorded.call == "task" and start.call:
        step = TaskBodyWorker(Call.from_json(start.call)).call(driver)
    else:  # An effect has happened once, and gives the answer that it gave then.
        return _repeat(driver, recorded)
    assert isinstance(step, p.Tool)  # A replay has no supervisor to deny it.
    return step


def _repeat(driver: Driver, recorded: p.Tool) -> p.Tool:
    driver.append(p.ToolRequest(recorded.call, recorded.tool, recorded.input))
    driver.append(recorded)
    return recorded


def _copy(driver: Driver, step: Step, *, refresh: bool) -> None:
    """Keep the conversation whole, so that the replay can be resumed."""
    payload = step.payload
    match payload:
        case p.Model():
            # Thinking is signed over the outputs that it saw, and those may differ now.
            content = [block for block in payload.content if block["type"] not in THINKING]
            driver.append(replace(payload, content=content, usage={}, seconds=0.0, cost=None))
        case p.Revert() if payload.reason:
            driver.append(p.Note(f"An attempt was reverted here: {payload.reason}", "runtime"))
        case p.Note() if payload.files and refresh:
            raise Failed(
                f"Step {step.n} took its changes whole, from a patch or another run, so there are "
                "no calls to make on today's files. Replay that run, or resume this one."
            )
        case p.Amend() if refresh:
            raise Failed(
                f"Step {step.n} is your own edit of {payload.path}, so there is no call to make on "
                "today's files. Resume the run instead."
            )
        case p.Amend():
            # As a note, since it is the source's to undo and steps have other numbers here.
            note = p.Note(payload.text, "user", payload.files)
            driver.append(note, step.state)
        case p.FollowUp() | p.Note() if not refresh and (step.kind != "note" or step.files):
            driver.append(payload, step.state)  # Its files came from outside, not from a call.
        case p.Compact():
            driver.append(replace(payload, usage={}, cost=None))
        case p.FollowUp() | p.Note() | p.Verdict():
            driver.append(payload)
        case _:
            pass


def _same_bytes(driver: Driver, source: Log, recorded: Step) -> bool:
    layer_store = driver.context.layer_store
    assert recorded.parent is not None
    base, after = source.snapshots(recorded)
    before = source.snapshots(source.step(recorded.parent))[1]
    for change in changes(layer_store, before, after, base).files:
        located = driver.jail.snapshot.locate(change.path)
        if not _alike(layer_store, change.new, layer_store.entry(*located) if located else None):
            return False
    return True


def _alike(layer_store: LayerStore, one: Entry | None, other: Entry | None) -> bool:
    if one is None or other is None:
        return one is None and (other is None or other.is_folder)
    return not (one.mode ^ other.mode) & 0o100 and layer_store.same_content(one, other)
