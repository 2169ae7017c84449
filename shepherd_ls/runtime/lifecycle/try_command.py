"""Running a command inside a proposal, keeping nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.spec import checked_argv
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.network.access import Refusal
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.jail.stdio.request import Stdio
from shepherd_ls.runtime.lifecycle.inherit import spec_of
from shepherd_ls.runtime.lifecycle.launch import Buffers, Launch
from shepherd_ls.runtime.lifecycle.project import LocalRun
from shepherd_ls.runtime.review.rebase import partial
from shepherd_ls.runtime.trace import allowances
from shepherd_ls.runtime.trace.events import Listener, Output
from shepherd_ls.runtime.workers.command import RESULT_LIMIT, announcing_refusals


def try_in(
    run: LocalRun,
    command: Sequence[str],
    step: int | None,
    hunks: Collection[str] | None,
    merged: bool,
    buffers: Buffers,
    stdin: bytes | Stdio,
    listener: Listener | None,
) -> Outcome:
    argv, project, log = checked_argv(command), run.project, run.log
    if step is not None and (hunks or merged):
        raise UsageError("Hunks belong to the run's latest state. Leave out the step.")
    launch = Launch(project, spec_of(run), project.settings)
    base, snapshot = log.snapshots(log.step((log.record().head or 0) if step is None else step))
    with launch.jail() as jail:
        if step is None:
            files = run.proposal.review(buffers)
            states = {hunk.id: hunk.state for file in files for hunk in file.hunks}
            wanted = [key for key in states if states[key] != "discarded"]
            if hunks is not None or merged or len(wanted) < len(states):
                today = launch.today(buffers) if merged else None
                chosen = wanted if hunks is None else hunks
                base, snapshot = today or base, partial(run.proposal, chosen, today)
        jail.load(base, snapshot, Live())
        on_output = (lambda data: listener(Output(data))) if listener else None
        stdio = Stdio.of(stdin)
        jail.backend.proxy.access.follow(lambda: allowances.allowed(log))
        timeout = None if stdio.terminal else launch.settings.max_seconds
        driver = _calling_driver(run)
        cancel = driver.mailbox.interrupt if driver else project.closing
        watch = Watch(timeout, RESULT_LIMIT, on_output, cancel)
        outcome = jail.run(argv, stdio, announcing_refusals(watch, jail, stdio, log.id))
        if driver:
            driver.mailbox.heed()  # A check that was cut short has not failed.
        refused = (Refusal.of(each) for each in jail.take_connections() if not each["allowed"])
        cures = "".join(dict.fromkeys(f"\n[{each.cure(log.id)}.]" for each in refused))
        return replace(outcome, output=outcome.output + cures.encode())


def _calling_driver(run: LocalRun) -> Driver | None:
    """The driver whose check this is: the run's own, or that of the race which it serves."""
    served = run.log.record().details.attempt_of
    runs = (run, run.project.local(served)) if served else (run,)
    return next((d for each in runs if (d := each.live_driver) and d.is_current), None)
