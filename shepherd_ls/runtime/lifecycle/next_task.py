"""Going on under another task, as from a plan to its making.

The follow-up that changes the task stores its call. So the task of any step can be read from the
chain, and a fork or a revert to before the change has the earlier task's grants again.
"""

from __future__ import annotations

from dataclasses import replace

from shepherd_ls.runtime.driver.spec import RunSpec
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.lifecycle.launch import Buffers, Launch
from shepherd_ls.runtime.lifecycle.start_task import checked_in_jail
from shepherd_ls.runtime.tasks.call import Call, prepare

GO_AHEAD = "Go ahead."
PREAMBLE = "Your task changes. What follows takes the place of the earlier task and its grants."


def under_task(launch: Launch, changes: RunSpec, buffers: Buffers) -> tuple[Launch, Call]:
    call = prepare(launch.project.root, changes.task, prompt=changes.prompt, args=changes.args)
    if call.has_body or call.oversees:
        raise UsageError(
            f"Task {call.name} is not done by one agent, so a conversation cannot go on under it. "
            f"Start it with `shepherd-ls run {call.name}`."
        )
    launch = replace(launch, spec=replace(launch.spec, task=call.name, grants=call.policy))
    return launch, checked_in_jail(launch, call, buffers) if call.unchecked else call
