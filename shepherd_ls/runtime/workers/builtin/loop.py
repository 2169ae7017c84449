"""The agent's loop. It keeps no history of its own: each turn starts from the trace."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn, Protocol

from shepherd_ls.runtime.errors import ModelError, Rewound
from shepherd_ls.runtime.providers.money import Budget, check_counts
from shepherd_ls.runtime.providers.provider import ContextFull, Reply, Request
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.tasks.shape import Misfit
from shepherd_ls.runtime.trace.payloads import Compact, Json, Model, Note, Payload, Start, Tool
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.workers.builtin.conversation import Conversation, Fold, user_message
from shepherd_ls.runtime.workers.builtin.prompt import SUMMARISE
from shepherd_ls.runtime.workers.builtin.window import Window

_NUDGES = {
    "max_tokens": "Your answer hit the output limit, and none of its tool calls ran. "
    "Go on, in smaller pieces.",
    "schema_enforcement_failed": "Your tool calls did not fit their schemas, and none ran. "
    "Make them again.",
}
_MISFITS = 3


class Host(Protocol):
    """The run around the loop. Any of these may raise to stop it or to say that it rewound."""

    def chain(self) -> list[Step]:
        """The steps that lead to the head, after any waiting notes have joined them."""

    def record(self, payload: Payload) -> object: ...

    def ask(self, request: Request, *, aloud: bool = True) -> Reply | None: ...

    def call(self, key: str, tool: str, given: Json) -> object: ...


class Agent:
    def __init__(
        self, host: Host, start: Start, model: str, settings: Settings, budget: Budget
    ) -> None:
        self._host = host
        self._start = start
        self._model = model
        self._fold = Fold(model)
        self._settings = settings
        self._budget = budget
        self._turns = self._tokens = self._misfits = 0

    def work(self, result_of: Callable[[str], Any]) -> Any:
        """Take turns until the model answers with a result that fits, or has no more turns."""
        answered, text, misfit = False, None, None
        while True:
            with suppress(Rewound):
                chain = self._host.chain()
                talk = self._fold.of(chain)
                if talk.answer and talk.answer.stop_reason != "pause_turn":
                    try:
                        if answered:
                            return result_of(talk.answer.text)
                        self._tell("Continue.")
                    except Misfit as error:
                        misfit = self._object(error)
                    continue
                answered = False
                turn = self._turn(talk, chain)
                if turn is None:
                    if misfit:
                        raise ModelError(f"The script ended without a result. {misfit}")
                    return _last_words(text, result_of)
                text, answered = turn.text or text, True
                self._act(turn)

    def request(self, talk: Conversation) -> Request:
        start = self._start
        return Request(
            start.system, talk.messages, start.tools, talk.breakpoints, start.shows_thinking
        )

    def _turn(self, talk: Conversation, chain: list[Step]) -> Reply | None:
        self._check_limits()
        request = self.request(talk)
        window = Window(self._settings.context_tokens, chain, request)
        if window.is_full:
            self._compact(talk)
        began = time.monotonic()
        try:
            reply = self._host.ask(request)
        except ContextFull as error:
            if not window.used:
                raise ContextFull(
                    f"{error} Nothing is left to summarise. Use a model with a larger window, or "
                    "start again with a shorter prompt or AGENTS.md."
                ) from error
            self._compact(talk)
        if reply:
            self._turns += 1
            self._tokens += sum(reply.usage.values())
            seconds = round(time.monotonic() - began, 3)
            cost = self._budget.charge(reply.usage, reply.cost)
            self._host.record(
                Model(
                    reply.text,
                    reply.content,
                    reply.stop_reason,
                    self._model,
                    reply.usage,
                    seconds,
                    cost,
                )
            )
        return reply

    def _act(self, turn: Reply) -> None:
        if turn.stop_reason == "refusal":
            cause = f": {turn.detail.rstrip('.')}" if turn.detail else ""
            raise ModelError(f"The model declined{cause}. Reword the task, or try another model.")
        if turn.stop_reason == "model_context_window_exceeded":
            self._compact(self._fold.of(self._host.chain()))
        elif turn.stop_reason in _NUDGES:
            self._tell(_NUDGES[turn.stop_reason])
        else:
            for block in turn.content:
                if block["type"] == "tool_use":
                    self._host.call(block["id"], block["name"], block["input"])

    def _compact(self, talk: Conversation) -> NoReturn:
        """Replace the conversation by a summary, and start the turn again."""
        request = self.request(talk)
        Window(self._settings.context_tokens, self._host.chain(), request).check_room()
        self._budget.check()
        reply = None
        with suppress(ContextFull):
            messages = [*request.messages, user_message(SUMMARISE)]
            reply = self._host.ask(replace(request, messages=messages), aloud=False)
        usage = reply.usage if reply else {}
        self._tokens += sum(usage.values())
        whole = reply is not None and reply.stop_reason == "end_turn" and reply.text.strip()
        cost = self._budget.charge(usage, reply.cost) if reply else None
        self._host.record(Compact(reply.text if reply and whole else self._outline(), usage, cost))
        raise Rewound

    def _outline(self) -> str:
        """A summary that needs no model: the instructions so far, and the latest calls."""
        said, calls = [], []
        for step in self._host.chain():
            if isinstance(step.payload, Tool):
                call = f"{step.tool} {json.dumps(step.input):.200}"
                calls.append(f"- {call}: exit {step.exit_code}, changed {step.files[:5]}")
            elif step.text and not isinstance(step.payload, Model):
                said.append(step.text[:2000])
        return "\n".join(["You were told:", *said[-8:], "Your latest calls:", *calls[-20:]])

    def _object(self, misfit: Misfit) -> Misfit:
        self._misfits += 1
        if self._misfits > _MISFITS:
            raise ModelError(f"The model gave no usable result in {self._misfits} tries. {misfit}")
        self._tell(str(misfit))
        return misfit

    def _tell(self, text: str) -> None:
        self._host.record(Note(text, "runtime"))

    def _check_limits(self) -> None:
        self._budget.check()
        check_counts(self._settings, self._turns, self._tokens)


def _last_words(text: str | None, result_of: Callable[[str], Any]) -> Any:
    with suppress(Misfit):
        return None if text is None else result_of(text)
    return None
