"""The worker that runs a task's own Python body in the jail."""

from __future__ import annotations

from dataclasses import replace

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.tool_calls import perform
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.supervision.verdicts import Deny
from shepherd_ls.runtime.tasks.call import BodyOutcome, Call
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace.payloads import Tool, ToolRequest
from shepherd_ls.runtime.workers.command import ONE_CALL, allowed, conclude


class TaskBodyWorker:
    abilities = ONE_CALL
    model = None

    def __init__(self, call: Call) -> None:
        self._call = call
        self._outcome: BodyOutcome | None = None

    def work(self, driver: Driver) -> None:
        step = allowed(self.call(driver))
        assert self._outcome is not None
        conclude(driver, step, self._outcome.result, self._outcome.error)

    def call(self, driver: Driver) -> Tool | Deny:
        given = {"task": self._call.name, **self._call.args}
        return perform(driver, ToolRequest("task", "task", given), self._act)

    def _act(self, jail: Jail, watch: Watch) -> Result:
        watch = replace(watch, timeout=None)
        self._outcome = self._call.run_body(lambda argv, stdin: jail.run(argv, stdin, watch))
        return Result(self._outcome.output, self._outcome.exit_code)
