"""Running a command inside a proposal, keeping nothing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from shepherd_ls.runtime.driver.crew import Crew
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.lifecycle.resume import policy_of
from shepherd_ls.runtime.lifecycle.start import Buffers, Launch, checked_argv
from shepherd_ls.runtime.review.rebase import partial
from shepherd_ls.runtime.trace.events import Listener, Output
from shepherd_ls.runtime.workers.programs import RESULT_LIMIT

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run


def try_in(
    run: Run,
    command: Sequence[str],
    step: int | None,
    hunks: Collection[str] | None,
    merged: bool,
    buffers: Buffers,
    stdin: bytes,
    listener: Listener | None,
) -> Outcome:
    argv, workspace = checked_argv(command), run.workspace
    if step is not None and (hunks or merged):
        raise UsageError("Hunks belong to the run's latest state. Leave out the step.")
    launch = Launch(workspace, workspace.settings, policy_of(run), Crew())
    base, snapshot = run.log.snapshots(run.step(step))
    with launch.jail() as jail:
        if hunks or merged:
            files = run.proposal.review(buffers)
            wanted = hunks or [h.id for f in files for h in f.hunks if h.state != "discarded"]
            today = launch.today(buffers) if merged else None
            base, snapshot = today or base, partial(run.proposal, wanted, today)
        jail.load(base, snapshot, Live())
        on_output = (lambda data: listener(Output(data))) if listener else None
        watch = Watch(launch.settings.max_seconds, RESULT_LIMIT, on_output, workspace.closing)
        return jail.run(argv, stdin, watch)
