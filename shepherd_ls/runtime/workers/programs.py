"""What a run does when no model leads it: a command, a task's body, or a meta-agent."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shepherd_ls.runtime.driver.driver import Driver, Failed
from shepherd_ls.runtime.driver.tool_calls import perform
from shepherd_ls.runtime.errors import Cancelled, ShepherdError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.supervision.verdicts import Deny, MetaAgent
from shepherd_ls.runtime.tasks.call import BodyOutcome, Call
from shepherd_ls.runtime.tools.bash import report
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace.payloads import Start, Tool, ToolRequest

RESULT_LIMIT = 1 << 20
"""How much of a command's output is kept. It is for people, so more than a model would get."""


def command_line(argv: Sequence[str]) -> str:
    """As the user would type it: a shell's own line is not quoted a second time."""
    return argv[2] if len(argv) == 3 and [*argv[:2]] == ["sh", "-c"] else shlex.join(argv)


def run_command(driver: Driver, argv: Sequence[str]) -> Tool | Deny:
    def act(jail: Jail, watch: Watch) -> Result:
        outcome = jail.run(argv, b"", replace(watch, timeout=None, limit=RESULT_LIMIT))
        return report(outcome, None)._replace(output=outcome.output.decode(errors="replace"))

    given = {"command": command_line(argv), "argv": list(argv)}
    return perform(driver, ToolRequest("exec", "exec", given), act)


def run_body(driver: Driver, call: Call) -> tuple[Tool | Deny, BodyOutcome | None]:
    done: list[BodyOutcome] = []

    def act(jail: Jail, watch: Watch) -> Result:
        watch = replace(watch, timeout=None)
        done.append(call.run_body(lambda argv, stdin: jail.run(argv, stdin, watch)))
        return Result(done[0].output, done[0].exit_code)

    step = perform(driver, ToolRequest("task", "task", {"task": call.name, **call.args}), act)
    return step, next(iter(done), None)


def deterministic(driver: Driver, start: Start) -> Any:
    """The command or the body that the start step names."""
    if start.command:
        step, body = run_command(driver, start.command), None
    else:
        assert start.call is not None
        step, body = run_body(driver, Call.from_json(start.call))
    if isinstance(step, Deny):
        raise Cancelled(f"It was denied: {step.reason}")
    driver.log.update(exit_code=step.exit_code, result=body.result if body else step.output)
    if step.exit_code:
        raise Failed((body and body.error) or f"The command exited with status {step.exit_code}.")
    return None


def lead(driver: Driver, meta: MetaAgent) -> object:
    try:
        result = meta(driver.run)
    except Exception as error:
        driver.attend()  # A stop ends the attempts, which is then the real cause.
        plain = isinstance(error, ShepherdError | RuntimeError)
        raise Failed(" ".join((str(error) if plain else repr(error)).split())[:500]) from error
    driver.attend()
    return result if isinstance(result, str | int | float | list | dict) else None
