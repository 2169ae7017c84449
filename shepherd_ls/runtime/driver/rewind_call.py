"""The agent's `rewind` tool.

It is a step like any other, whose files are those of an earlier one. Unlike a revert it leaves the
conversation whole: the agent keeps what it learned and what it was told, and the cache stays warm.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.tools.tool import Mistake, Result, Tool
from shepherd_ls.runtime.trace import payloads as p


def _rewind(driver: Driver, jail: Jail, _: Watch, step: int, reason: str) -> Result:
    log = driver.log
    chain = log.chain()
    if not (target := next((each for each in chain if each.n == step), None)):
        raise Mistake(f"Your history has no step {step}. Give one that a result named, or 0.")
    if not reason.strip():
        raise Mistake("`reason` is empty. Say what was wrong, for the user to read.")
    later = [each for each in chain if each.n > step]
    for each in reversed(later):
        by_user = isinstance(each.payload, p.Amend | p.Note) and each.files
        if by_user or isinstance(each.payload, p.FollowUp):
            raise Mistake(
                f"Step {each.n} brought in files that are not your work, so it is the earliest "
                "that you can go back to. Nothing was changed."
            )
    lines = [f"The files and the shell are as they were after step {step}. Your reason: {reason}"]
    if jail.live.jobs:
        lines.append("Background processes were ended.")
    effects = (each.payload for each in later if isinstance(each.payload, p.Effect))
    if done := {e.effect for e in effects if e.state == "firing" and e.tier != "read_only"}:
        lines.append(f"What these did outside the jail stays done: {', '.join(sorted(done))}.")
    jail.load(*log.snapshots(target), Live(Live.load(log.store, target.state.live).shell))
    return Result("\n".join(lines))


REWIND = Tool(
    "rewind",
    "Take all files back to how they were after an earlier step, ignored ones included. Use it to "
    "leave a dead end, or to take back what a command changed by the way. Each result that changed "
    "files names the step to go back to; 0 is the start. You keep this conversation.",
    {
        "step": ("integer", "The step whose files you want."),
        "reason": ("string", "Why. The user sees it in the trace."),
    },
    ("step", "reason"),
    _rewind,
)


def rewind(driver: Driver, jail: Jail, watch: Watch, given: p.Json) -> Result:
    return replace(REWIND, action=partial(_rewind, driver)).run(jail, watch, given)
