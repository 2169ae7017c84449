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
from shepherd_ls.runtime.jail.output import transcript
from shepherd_ls.runtime.jail.stdio.request import Stdio
from shepherd_ls.runtime.supervision.verdicts import Deny
from shepherd_ls.runtime.tools.bash import report
from shepherd_ls.runtime.tools.refusals import with_refusals
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace.events import Output
from shepherd_ls.runtime.trace.payloads import Start, Tool, ToolRequest
from shepherd_ls.runtime.workers.worker import Abilities

RESULT_LIMIT = 1 << 20
"""How much of a command's output is kept. It is for people, so more than a model would get."""
ONE_CALL = Abilities(denies_calls=True, takes_notes=False, forks_conversation=False)


@dataclass(frozen=True)
class CommandWorker:
    argv: Sequence[str]
    stdio: Stdio
    abilities: ClassVar[Abilities] = ONE_CALL
    model: ClassVar[None] = None

    @staticmethod
    def again(start: Start) -> CommandWorker:
        assert start.command
        return CommandWorker(start.command, Stdio(folder=start.folder))

    def work(self, driver: Driver) -> None:
        step = allowed(self.call(driver))
        conclude(driver, step, step.output)

    def call(self, driver: Driver) -> Tool | Deny:
        def act(jail: Jail, watch: Watch) -> Result:
            watch = announcing_refusals(watch, jail, self.stdio, driver.log.id)
            watch = replace(watch, timeout=None, limit=RESULT_LIMIT)
            outcome = jail.run(self.argv, self._shared(driver), watch)
            if isinstance(self.stdio.input, int) and not self.stdio.terminal:
                self._note_input(driver, read=bool(outcome.input_bytes))
            text = outcome.output.decode(errors="replace")
            if self.stdio.terminal:
                text = transcript(outcome.output)
            result = report(outcome, None)._replace(output=text)
            folder = str(jail.root / self.stdio.folder)
            # The output is the run's result, which programs read, so it gains no words.
            refused = with_refusals(jail, result, command_line(self.argv), folder).refused
            return result._replace(refused=refused)

        given = {"command": command_line(self.argv), "argv": list(self.argv)}
        return perform(driver, ToolRequest("exec", "exec", given), act)

    def _note_input(self, driver: Driver, *, read: bool) -> None:
        """A command that was cut short might have read its input later."""
        had = read or (self.stdio.brings_input and driver.mailbox.interrupt.is_set())
        if had != self.stdio.brings_input:
            with driver.log.editing() as details:
                details.had_input = had

    def _shared(self, driver: Driver) -> Stdio:
        """Whoever attaches to the run sees its errors too."""
        if (sink := self.stdio.on_error) is None:
            return self.stdio

        def on_error(data: bytes) -> None:
            driver.tell_others(Output(data))
            sink(data)

        return replace(self.stdio, on_error=on_error)


def announcing_refusals(watch: Watch, jail: Jail, stdio: Stdio, run: str) -> Watch:
    proxy, tell, show = jail.backend.proxy, stdio.on_refusal, watch.on_output
    if tell:
        proxy.access.on_refusal = lambda refusal: tell(f"{refusal.cure(run)}.")
    if not (tell and show and stdio.terminal):
        return watch

    def on_output(data: bytes) -> None:
        proxy.note_refusals()  # Else the notice would land after the shell's next prompt.
        show(data)

    return replace(watch, on_output=on_output)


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
