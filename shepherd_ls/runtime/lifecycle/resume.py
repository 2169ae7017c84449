"""Going on with a run that has ended: where it was cut short, or with a follow-up."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.spec import RunSpec
from shepherd_ls.runtime.driver.tool_calls import cut_off_call
from shepherd_ls.runtime.effects import undo_log
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.lifecycle import choose, inherit, next_task
from shepherd_ls.runtime.lifecycle.launch import Buffers, Launch
from shepherd_ls.runtime.lifecycle.project import LocalRun
from shepherd_ls.runtime.review.merge.decisions import Decisions
from shepherd_ls.runtime.review.rebase import follow_up
from shepherd_ls.runtime.tasks.call import Call
from shepherd_ls.runtime.trace import mail
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.events import Listener
from shepherd_ls.runtime.trace.images import read_images
from shepherd_ls.runtime.trace.log import Log, Record
from shepherd_ls.runtime.trace.step import State, Step, call_of
from shepherd_ls.runtime.workers.meta import MetaWorker
from shepherd_ls.runtime.workers.worker import Worker

_ON_COMMENTS = "Act on my comments on your changes."
_ON_IMAGES = "Look at this, and go on."


def resume(
    local: LocalRun,
    changes: RunSpec,
    buffers: Buffers,
    listener: Listener | None,
    spec: RunSpec | None = None,
) -> None:
    """With `spec`, that stands for the run's own."""
    log, project, settings = local.log, local.project, local.project.settings
    with ExitStack() as undo:
        if not (lock := log.take_over()):
            raise UsageError(f"Run {log.id} is still running. Send it a note, or stop it first.")
        undo.enter_context(lock)
        start, record = inherit.first_of(log), log.record()
        task = (call_of(log.chain()) or {}).get("name", start.task)
        if changes.task and not changes.prompt:
            changes = replace(changes, prompt=next_task.GO_AHEAD)
        if not changes.prompt and _has_new_comments(log.steps()):
            changes = replace(changes, prompt=_ON_COMMENTS)
        if (images := read_images(changes.images, project.root)) and not changes.prompt:
            changes = replace(changes, prompt=_ON_IMAGES)
        spec = inherit.changed(spec or inherit.spec_of(local), changes, settings, record.details)
        launch = Launch(project, spec, settings, listener)
        call = None
        if changes.task and (changes.task != task or changes.args):
            launch, call = next_task.under_task(launch, changes, buffers)
        worker = _next_worker(launch, log, start, changes)
        if call and isinstance(worker, MetaWorker):
            raise UsageError("A meta-agent keeps its task to its end. Resume it first.")
        if images and isinstance(worker, MetaWorker):
            raise UsageError("A meta-agent takes no image midway. Resume one of its attempts.")
        if worker.model:
            inherit.check_server(log, launch.destination, changes)
        warnings = inherit.warnings_of(local, spec, changes.prompt)
        jail = undo.enter_context(launch.admit(worker))
        prompt, leads = changes.prompt, isinstance(worker, MetaWorker)
        with log.editing("running") as details:
            for number, request in log.mail():
                if not isinstance(request, mail.Note | mail.Start):  # Its owner is gone.
                    log.dismiss(number)
            if prompt and leads:
                log.post(mail.Note(prompt))
            launch.describe(details, jail, worker)
            details.task = call.name if call else task
            details.error = details.result = details.exit_code = None
            details.waiting = details.diverged_at = None
            details.script_from, details.warnings = len(log.steps()), warnings
            details.meta_ended = not leads
        undo.pop_all()

    def opening(driver: Driver) -> None:
        if record.head is None:
            launch.begin(driver, start, buffers)
        elif record.head == record.forked_at and spec.prompt:  # It never got its guidance.
            driver.open_with(p.Note(spec.prompt))
        elif cut_off := cut_off_call(log):
            driver.append(cut_off)
        undo_log.settle(log, project.effect)
        if prompt and not leads:
            _follow_up(launch, driver, p.FollowUp(prompt, prompt, images=images), call, buffers)
        elif not (worker.abilities.forks_conversation or leads) and _wrote(log.chain()):
            driver.revert(0, "")  # A program starts over, so not on what it left half done.

    launch.drive(local, jail, lock, worker, opening)


def is_answered(chain: Sequence[Step]) -> bool:
    """Whether the agent's last word is the last thing that was said."""
    for step in reversed(chain):
        if isinstance(step.payload, p.Model):
            return step.payload.stop_reason in ("end_turn", "stop_sequence")
        if not isinstance(step.payload, (*p.OUTSIDE, p.Amend, p.Restore, p.Revert)):
            return False
    return False


def _next_worker(launch: Launch, log: Log, start: p.Start, changes: RunSpec) -> Worker:
    record, chain = log.record(), log.chain()
    finished = UsageError(f"Run {log.id} has finished. Give it a prompt to go on with.")
    if launch.spec.meta is not None and _meta_leads(record, chain, changes):
        if record.status == "done" and _wrote(chain):
            raise finished
        return choose.meta_worker(launch, start)
    if changes.names_agent:
        return choose.agent_worker(launch)
    ran = any(isinstance(s.payload, p.Tool) and not s.payload.interrupted for s in chain)
    if not (ran or record.details.model) and (program := choose.program_worker(start)):
        inherit.check_input(log)
        return program
    if not record.details.model:
        if record.details.replay_of and record.status != "done":
            source = record.details.replay_of
            raise UsageError(f"A replay cannot go on from its middle. Replay run {source} again.")
        raise finished
    if record.status == "done" and is_answered(chain) and not log.has_notes():
        raise finished
    return choose.agent_worker(launch)


def _meta_leads(record: Record, chain: Sequence[Step], changes: RunSpec) -> bool:
    """Once it has made its choice, a prompt goes to one agent, which works on that choice."""
    if record.parent or any(step.kind in ("follow_up", "model") for step in chain):
        return False
    details = record.details
    ended = details.meta_ended if details.spec else record.status in ("done", "failed")
    return not (ended and (changes.prompt or (changes.names_agent and record.status == "done")))


def _wrote(chain: Sequence[Step]) -> bool:
    return chain[-1].state.snapshot != chain[0].state.snapshot if chain else False


def _follow_up(
    launch: Launch, driver: Driver, said: p.FollowUp, call: Call | None, buffers: Buffers
) -> None:
    store = driver.log.store
    today = launch.today(buffers)
    rebased = follow_up(driver.context.proposal, today, said.prompt)
    live = driver.log.chain()[-1].state.live
    state = State(today.save(store), rebased.snapshot.save(store), live)
    if call:
        said = replace(said, text=f"{next_task.PREAMBLE}\n\n{call.prompt}", call=call.to_json())
    text = f"{rebased.report}\n\n{said.text}".strip()
    driver.open_with(replace(said, text=text, discarded=rebased.discarded), state)


def _has_new_comments(steps: Sequence[Step]) -> bool:
    kinds = [step.kind for step in steps if step.kind in ("comment", "follow_up")]
    return kinds[-1:] == ["comment"] and bool(Decisions(steps).comments)
