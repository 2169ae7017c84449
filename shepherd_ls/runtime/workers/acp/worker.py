"""The worker that lets an external agent take a run's turns.

Each pass of its loop is one life of the agent's process. A revert ends that, and the next pass
starts the agent again on the files and the conversation of the new head, as a fork does.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.agents.agent import Agent
from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.errors import Failed, ModelError, Rewound
from shepherd_ls.runtime.tasks.shape import Misfit
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.events import Activity
from shepherd_ls.runtime.workers.acp import memory
from shepherd_ls.runtime.workers.acp.memory import Words
from shepherd_ls.runtime.workers.acp.meter import Meter
from shepherd_ls.runtime.workers.acp.stage import Stage
from shepherd_ls.runtime.workers.builtin.worker import result_reader
from shepherd_ls.runtime.workers.worker import Abilities

if TYPE_CHECKING:
    from shepherd_ls.runtime.workers.acp.session import Session

_MISFITS = 3
_GO_ON = Words("Continue.")
_CUT_SHORT = {
    "refusal": "The model declined. Reword the task, or try another model.",
    "max_tokens": "The model's answer hit its output limit. Resume to go on.",
    "max_turn_requests": "The agent reached its own limit of requests. Resume to go on.",
    "cancelled": "The agent broke off its turn. Resume to go on.",
}


@dataclass(frozen=True)
class AcpWorker:
    agent: Agent
    chosen_model: str | None

    @property
    def model(self) -> str:
        """Until its first request shows which it is."""
        return self.chosen_model or self.agent.name

    @property
    def abilities(self) -> Abilities:
        return Abilities(
            denies_calls=self.agent.denies_calls,
            takes_notes=True,
            forks_conversation=True,
            agent=self.agent,
        )

    def work(self, driver: Driver) -> Any:
        talk = _Talk(self, driver)
        while True:
            driver.mailbox.attend()
            driver.tell(Activity(f"Starting {self.agent.title}"))
            with suppress(Rewound), Stage(driver, self.agent, talk.meter) as stage:
                return talk.hold(stage)


class _Talk:
    def __init__(self, worker: AcpWorker, driver: Driver) -> None:
        self._agent, self._model, self._driver = worker.agent, worker.chosen_model, driver
        self._result_of: Callable[[str], Any] = result_reader(driver)
        self._misfits = 0
        self._began = driver.log.chain()[-1].n
        self.meter = Meter(driver)

    def hold(self, stage: Stage) -> Any:
        agent = self._agent
        variables = stage.furnish(self._model or agent.profile.users_model())
        stage.follow_move(variables)
        program = stage.jail.start(agent.command(), variables)
        # The library takes a while to load, which the agent can use to start.
        from shepherd_ls.runtime.workers.acp.session import Session

        with closing(Session(stage, program)) as session:
            session.greet()
            return self._converse(stage, session, self._open(stage, session))

    def _open(self, stage: Stage, session: Session) -> list[Words]:
        """Load the head's conversation, or else begin one. Returns what it must be told first."""
        from shepherd_ls.runtime.workers.acp.session import Declined

        chain, recorder, title = self._driver.log.chain(), stage.recorder, self._agent.title
        model = None if self._agent.profile.package else self._model
        reason = f"{title} has no conversation of its own at this step."
        if step := stage.resumed:
            stored = memory.session_of(step)
            try:
                remembered = session.load(stored["id"], model)
            except Declined as error:
                reason = str(error)
            else:
                recorder.heard = stored["heard"]
                return memory.catching_up(chain, step, remembered, recorder.folder)
        session.begin(model)
        start = chain[0].payload
        assert isinstance(start, p.Start)
        first = Words(start.prompt, start.images)
        if not (memory.has_conversation(chain) or any(step.kind == "tool" for step in chain)):
            return [first, *memory.lost_calls(chain)]
        last = max(step.n for step in chain if step.kind in ("model", "tool"))
        text = memory.summary([step for step in chain if step.n <= last])
        if memory.has_conversation(chain):
            self._driver.append(p.Compact(text, reason=f"{reason} It was given a summary."))
        recorder.heard = last
        return [first, Words(text), *memory.lost_calls([s for s in chain if s.n > last])]

    def _converse(self, stage: Stage, session: Session, words: list[Words]) -> Any:
        driver, recorder = self._driver, stage.recorder
        while True:
            driver.take_notes()
            chain = driver.log.chain()
            words += memory.unheard(chain, recorder.heard)
            recorder.heard = chain[-1].n
            turn = session.prompt(words or [_GO_ON])
            if not (session.denials or self._has_more(recorder.heard)):
                session.let_leave()
            words = list(session.denials)
            recorder.turn(turn, settled=True)
            if not (words or self._has_more(recorder.heard)):
                if cause := _CUT_SHORT.get(turn.stop_reason):
                    raise ModelError(cause)
                with suppress(Misfit):
                    return self._result()
            if session.has_left:
                raise Rewound

    def _has_more(self, heard: int) -> bool:
        log = self._driver.log
        return log.has_notes() or bool(memory.unheard(log.chain(), heard))

    def _result(self) -> Any:
        try:
            return self._result_of(memory.last_words(self._driver.log.chain(), self._began))
        except Misfit as misfit:
            self._misfits += 1
            if self._misfits > _MISFITS:
                raise Failed(
                    f"{self._agent.title} gave no usable result in {self._misfits} tries. {misfit}"
                ) from misfit
            self._driver.append(p.Note(str(misfit), "runtime"))
            raise
