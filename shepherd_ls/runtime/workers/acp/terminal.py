"""The worker behind `shell --agent`: the agent's own terminal interface, with the user at it."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from shepherd_ls.runtime.agents.agent import Agent
from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.errors import Failed
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.output import transcript
from shepherd_ls.runtime.jail.stdio.request import Stdio
from shepherd_ls.runtime.trace.events import Output
from shepherd_ls.runtime.workers.acp import memory
from shepherd_ls.runtime.workers.acp.meter import Meter
from shepherd_ls.runtime.workers.acp.recorder import Turn
from shepherd_ls.runtime.workers.acp.stage import Stage
from shepherd_ls.runtime.workers.worker import Abilities

_LOOK_EVERY = 3.0
"""With no gateway, how often the files are looked at while the agent draws on its screen."""


@dataclass(frozen=True)
class TerminalWorker:
    agent: Agent
    chosen_model: str | None
    stdio: Stdio

    @property
    def model(self) -> str:
        return self.chosen_model or self.agent.name

    @property
    def abilities(self) -> Abilities:
        return Abilities(
            denies_calls=bool(self.agent.apis),
            takes_notes=False,
            forks_conversation=True,
            agent=self.agent,
        )

    def work(self, driver: Driver) -> str | None:
        agent = self.agent
        with Stage(driver, agent, Meter(driver), in_terminal=True) as stage:
            variables = stage.furnish(self.chosen_model or agent.profile.users_model())
            arguments = () if agent.own.terminal else agent.profile.terminal_arguments()
            due: float | None = None

            def show(data: bytes) -> None:
                nonlocal due
                due = due or time.monotonic() + _LOOK_EVERY
                driver.tell_listener(Output(data))

            def meanwhile() -> None:
                nonlocal due
                while stage.attend(0):
                    pass
                if due and time.monotonic() > due and not stage.relayed.leads:
                    due = None
                    stage.recorder.loose_changes()

            stdio = replace(self.stdio, env={**self.stdio.env, **variables})
            watch = Watch(limit=2000, on_output=show, meanwhile=meanwhile)
            outcome = stage.jail.run([*agent.program(), *arguments], stdio, watch)
            stage.relayed.settle()
            stage.recorder.cut_off()
            if stage.recorder.session:  # Only now is its last answer in its files.
                stage.recorder.turn(Turn(), settled=True)
        with driver.log.editing() as details:
            details.exit_code = outcome.exit_code
        if outcome.exit_code:
            said = " ".join(transcript(outcome.output).split())[-400:]
            raise Failed(f"{agent.title} exited with status {outcome.exit_code}: {said}")
        return memory.last_words(driver.log.chain(), 0) or None
