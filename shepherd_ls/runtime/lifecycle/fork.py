"""A new run from just after a step of another."""

from __future__ import annotations

from dataclasses import replace

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.spec import RunSpec
from shepherd_ls.runtime.errors import Cancelled, UsageError
from shepherd_ls.runtime.lifecycle import choose, inherit
from shepherd_ls.runtime.lifecycle.first_step import title_of
from shepherd_ls.runtime.lifecycle.launch import Launch
from shepherd_ls.runtime.lifecycle.project import LocalRun
from shepherd_ls.runtime.lifecycle.resume import is_answered, resume
from shepherd_ls.runtime.lifecycle.reword import reworded
from shepherd_ls.runtime.providers.scripted import Scripted
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.details import ACTIVE, Details
from shepherd_ls.runtime.trace.events import Listener
from shepherd_ls.runtime.trace.images import read_images
from shepherd_ls.runtime.trace.step import call_of


def fork(
    parent: LocalRun,
    n: int,
    changes: RunSpec,
    listener: Listener | None,
    serves: LocalRun | None,
    *,
    rewords: bool = False,
) -> LocalRun:
    """With `rewords`, the prompt takes the place of the one at that step."""
    project, log, settings = parent.project, parent.log, parent.project.settings
    start, step, spec = inherit.first_of(log), log.step(n), inherit.spec_of(parent, n)
    images = read_images(changes.images, project.root)
    if images and not changes.prompt:
        raise UsageError("An image goes with a prompt. Say what the agent should make of it.")
    said = reworded(step, changes.prompt, images) if rewords else None
    if isinstance(spec.provider, Scripted):  # A script never rewinds.
        spec = replace(spec, provider=Scripted([]))
    above = log.record().details
    spec = replace(inherit.changed(spec, changes, settings, above), prompt=changes.prompt)
    if serves:
        spec = replace(spec, meta=None)
    leader = serves.live_driver if serves else None
    if leader and leader.mailbox.interrupt.is_set():
        raise Cancelled  # Else a pair would take its stopped workers for failed ones, and go on.
    if not (serves and leader and (run := _earlier_attempt(serves, leader, parent, n, spec))):
        launch = Launch(project, spec, settings, listener)
        worker = None
        if changes.names_agent or (above.model and not is_answered(log.chain(step.n))):
            worker = choose.agent_worker(launch)
            inherit.check_server(log, launch.destination, changes)
        details = Details(
            (call_of(log.chain(n)) or {}).get("name", start.task),
            title_of(changes.prompt) if changes.prompt else above.title,
            model=above.model,
            agent=above.agent,
            own_server=above.own_server,
            service=above.service,
            server=above.server,
            attempt_of=serves.log.id if serves else None,
            attempt=len(serves.log.attempts()) + 1 if serves else None,
            warnings=inherit.warnings_of(parent, spec, changes.prompt),
        )

        def opening(driver: Driver) -> None:
            if said:
                launch.record(driver, said, step.state)
            elif changes.prompt:
                driver.open_with(p.Note(changes.prompt, images=images))

        at, first = step.parent if said else step.n, said if isinstance(said, p.Start) else None
        run = launch.create(details, worker, opening, parent=log.id, at=at, start=first)
    if leader:
        leader.attempts.append(run.run)
    return run


def _earlier_attempt(
    serves: LocalRun, leader: Driver, parent: LocalRun, n: int, spec: RunSpec
) -> LocalRun | None:
    """The fork that a resumed meta-agent had already made, set going again if it was cut short.

    Only a prompt's first line is compared: the rest may quote a check's output, which varies.
    """
    taken = {each.id for each in leader.attempts}
    for record in serves.log.attempts():
        if record.id in taken or (record.parent, record.forked_at) != (parent.log.id, n):
            continue
        attempt = serves.project.local(record.id)
        own = inherit.spec_of(attempt)
        if _first_line(own.prompt) != _first_line(spec.prompt):
            continue
        if isinstance(spec.provider, Scripted) and isinstance(own.provider, Scripted):
            spec.provider.go_on_with(own.provider)
        attempt.spec = spec
        last = attempt.log.chain()[-1].payload
        dismissed = isinstance(last, p.Verdict) and last.verdict == "stop"
        unfinished = record.status != "done" or attempt.log.has_notes()
        if unfinished and not dismissed and record.status not in ACTIVE:
            resume(attempt, RunSpec(), None, None, spec)
        return attempt
    return None


def _first_line(prompt: str | None) -> str:
    return (prompt or "").partition("\n")[0]
