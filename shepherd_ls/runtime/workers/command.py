"""The worker that runs one command of the user's, with no model."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.tool_calls import perform
from shepherd_ls.runtime.errors import Cancelled, Failed
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.supervision.verdicts import Deny
from shepherd_ls.runtime.tools.bash import report
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace.payloads import Tool, ToolRequest
from shepherd_ls.runtime.workers.worker import Abilities

RESULT_LIMIT = 1 << 20
"""How much of a command's output is kept. It is for people, so more than a model would get."""
ONE_CALL = Abilities(denies_calls=True, takes_notes=False, forks_conversation=False)


@dataclass(frozen=True)
class CommandWorker:
    argv: Sequence[str]
    abilities: ClassVar[Abilities] = ONE_CALL
    model: ClassVar[None] = None

    def work(self, driver: Driver) -> None:
        step = allowed(self.call(driver))
        conclude(driver, step, step.output)

    def call(self, driver: Driver) -> Tool | Deny:
        def act(jail: Jail, watch: Watch) -> Result:
            outcome = jail.run(self.argv, b"", replace(watch, timeout=None, limit=RESULT_LIMIT))
            return report(outcome, None)._replace(output=outcome.output.decode(errors="replace"))

        given = {"command": command_line(self.argv), "argv": list(self.argv)}
        return perform(driver, ToolRequest("exec", "exec", given), act)


def command_line(argv: Sequence[str]) -> str:
    """As the user would type it: a shell's own line is not quoted a second time."""
    return argv[2] if len(argv) == 3 and [*argv[:2]] == ["sh", "-c"] else shlex.join(argv)


def allowed(step: Tool | Deny) -> Tool:
    if isinstance(step, Deny):
        raise Cancelled(f"It was denied: {step.reason}")
    return step


def conclude(driver: Driver, step: Tool, result: Any, error: str | None = None) -> None:
    """End a run that is one call. Its result is kept even if it failed."""
    with driver.log.editing() as details:
        details.exit_code, details.result = step.exit_code, result
    if step.exit_code:
        raise Failed(error or f"The command exited with status {step.exit_code}.")
