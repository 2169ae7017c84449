"""Steps from the model's side: the gateway sees each call before the agent does.

An agent starts calls while an answer still streams, and runs several at once. So the gateway keeps
an answer's calls back, and gives the agent one, as a whole answer. The agent comes back with the
result, and waits: its files and its conversation are at rest, which is the moment for a checkpoint.
The gateway then answers with the next call, without asking the model. On the way back to the model
the turn is joined up again, so the model sees what it said, and its cache holds.

The methods of `Conductor` run in the gateway's threads, where a malformed message can do no harm.
They hand all else to the driver's thread.
"""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

from shepherd_ls.runtime.agents.agent import KEYS, Agent
from shepherd_ls.runtime.driver.silence import Silence
from shepherd_ls.runtime.errors import Cancelled, ModelError, ShepherdError, UsageError
from shepherd_ls.runtime.gateway import wire as w
from shepherd_ls.runtime.gateway.server import Exchange, Failure, Refused
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.events import Activity, Text, Thinking
from shepherd_ls.runtime.workers.acp import memory
from shepherd_ls.runtime.workers.acp.effects import EffectServer
from shepherd_ls.runtime.workers.acp.inbox import Inbox
from shepherd_ls.runtime.workers.acp.recorder import Recorder, Turn
from shepherd_ls.runtime.workers.builtin.conversation import DENIED

_MAIN = "main"
_REPORT_SECONDS = 5
_FOR_GOOD = re.compile("invalid_request|invalid_prompt|context_length|insufficient_quota")
"""The codes of errors in the middle of an answer after which no agent tries again."""
_NO_RESULT = "[The agent went on without a result of this call.]"


@dataclass
class _Part:
    piece: w.Piece
    calls: list[w.Call]
    asker: str


@dataclass
class _Handed:
    """A call that the agent has been given."""

    asker: str
    rest: list[_Part]
    """The parts of its turn that are kept back."""


class Relayed:
    def __init__(
        self,
        agent: Agent,
        recorder: Recorder,
        inbox: Inbox,
        effects: EffectServer,
        *,
        in_terminal: bool = False,
    ) -> None:
        """In a terminal the user may break in between two calls, so a turn is not split there."""
        self._agent, self._recorder, self._inbox = agent, recorder, inbox
        self._driver = recorder.driver
        self._in_terminal = in_terminal
        self._silence = Silence(self._driver)
        self._edits = memory.edits_of(self._driver.log.chain())
        self._handed: dict[str, _Handed] = {}
        self._main: Exchange | None = None
        self._typed = ""
        self.use_tools = effects.answer
        self.refine: Callable[[str, Result], Result] = lambda _, result: result
        """Adds what the agent itself has reported of a call."""
        self.awaited: dict[str, threading.Event] = {}
        """Calls whose exit status is only in the agent's report, which comes by another way."""
        self.under_way: dict[int, Exchange] = {}
        self.leads = False
        """Whether the steps of this prompt come from here."""
        self.last: Turn | None = None
        """An answer with no call. It is recorded once it is known whether the turn ends there."""
        self.trouble = ""
        """The last failure of any request since the model last answered the agent itself."""
        self.is_stuck = False
        """Whether the agent's own last request failed. The work can go on without a title."""

    def admit(self, exchange: Exchange) -> w.Piece | None:
        wire, request, profile = exchange.route.wire, exchange.request, self._agent.profile
        exchange.role = profile.role(exchange.headers, request) if wire else "side"
        needs_results = exchange.role == "main" or self._handed
        results = wire.results(request) if wire and needs_results else {}
        typed = wire.prompt(request) if wire and exchange.role == "main" else ""
        for ended in filter(None, map(self.awaited.get, results)):
            ended.wait(_REPORT_SECONDS)
        answer = self._inbox.call(lambda: self._admit(exchange, results, typed))
        if isinstance(answer, Refused):
            raise answer
        if isinstance(answer, w.Piece):
            return answer
        if exchange.role == "main":
            gone = (notes for call, notes in answer.notes.items() if call not in results)
            answer.earlier = [note for notes in gone for note in notes]
        if wire and answer:
            wire.edit(request, answer)
        return None

    def await_checkpoint(self) -> None:
        self._inbox.call(lambda: None)

    def hear(self, exchange: Exchange, said: w.Said | None) -> None:
        self._silence.heard()
        if said and said.text and exchange.role == "main":
            event = (Thinking if said.is_thinking else Text)(said.text)
            self._inbox.post(lambda: self._driver.tell(event))

    def conclude(self, exchange: Exchange) -> w.Piece | None:
        wire, answer = exchange.route.wire, exchange.answer
        self._inbox.call(lambda: self._charge(exchange))
        if not (wire and answer.is_whole) or exchange.role == "side":
            return None
        calls = [call for call in map(wire.call, answer.items) if call]
        seconds = time.monotonic() - exchange.began
        turn = Turn(wire.blocks(answer), calls, wire.stop_reason(answer), _model(exchange), seconds)
        parts = self._parts(wire, answer, self._asker(exchange)) if calls else []
        piece = self._inbox.call(lambda: self._answered(exchange, turn, parts))
        if parts and not piece:
            raise Cancelled  # Its calls were not judged, so they must not go on.
        return piece

    def fail(self, exchange: Exchange, failure: Failure) -> None:
        self._inbox.call(lambda: self._failed(exchange, failure))

    def watch(self) -> None:
        if id(self._main) in self.under_way:
            self._silence.check()

    def settle(self) -> None:
        """The agent has stopped. Count what was under way, and close what it left open."""
        for exchange in list(self.under_way.values()):
            self._charge(exchange)
        self._handed.clear()

    def _asker(self, exchange: Exchange) -> str:
        """A sub-agent may inherit a conversation, with made-up results for the calls under way."""
        thread = exchange.headers.get(self._agent.profile.session_header)
        return _MAIN if exchange.role == "main" else f"{exchange.role} {thread}"

    def _parts(self, wire: w.Wire, answer: w.Answer, asker: str) -> list[_Part]:
        whole = w.Piece(answer, answer.items[answer.passed :])
        return [
            _Part(piece, [call for call in map(wire.call, piece.items) if call], asker)
            for piece in ([whole] if self._in_terminal else w.pieces(wire, answer))
        ]

    def _admit(
        self, exchange: Exchange, results: dict[str, w.Returned], typed: str
    ) -> w.Piece | w.Edits | Refused:
        recorder, is_main = self._recorder, exchange.role == "main"
        if is_main:
            self.leads = True
            self._begin_main(exchange)
        if exchange.role == "side":
            for call in recorder.open.keys() & results.keys():
                recorder.open[call].result = self._result(results[call])
            return self._let_through(exchange)
        ended = self._ended(self._asker(exchange), results)
        rest: list[_Part] = []
        endings = []
        for call, result in ended.items():
            handed = self._handed.pop(call)
            rest = handed.rest if call in results else []
            self.awaited.pop(call, None)
            if call in recorder.open:
                how = {"loadable": is_main and call == [*ended][-1], "ends_turn": not rest}
                endings.append(partial(recorder.finish, call, result, **how))
        # With nothing that could change the request, the model thinks during the checkpoint.
        is_plain = not (rest or self._in_terminal or self._driver.spec.supervisors)
        later = endings.pop() if endings and is_plain and not self._driver.log.mail() else None
        for end in endings:
            end()
        if rest:
            return self._hand_out(rest)
        try:
            if is_main:
                self._before_turn(next((c for c in reversed(ended) if c in results), None), typed)
            answer = self._let_through(exchange)
        except ShepherdError:
            if later:
                later()
            raise
        if later:
            self._inbox.post(later)
        return answer

    def _ended(self, asker: str, results: dict[str, w.Returned]) -> dict[str, Result]:
        """The calls of this asker that are over, each with its result."""
        found = {}
        for call, handed in self._handed.items():
            if handed.asker != asker:
                continue
            if call in results:
                found[call] = self.refine(call, self._result(results[call]))
            elif (running := self._recorder.open.get(call)) and running.result:
                found[call] = running.result
        return found

    def _let_through(self, exchange: Exchange) -> w.Edits | Refused:
        if exchange.route.counted:
            try:
                self._recorder.meter.admit(exchange.route.api, _model(exchange))
            except UsageError as error:
                if exchange.role != "side" or not self._agent.profile.package:
                    raise
                return Refused(400, str(error))  # The work can go on without a title.
            self.under_way[id(exchange)] = exchange
        exchange.began = time.monotonic()
        return deepcopy(self._edits)

    def _begin_main(self, exchange: Exchange) -> None:
        self._main = exchange
        if self._in_terminal:
            self._recorder.session = exchange.headers.get(self._agent.profile.session_header, "")
        if last := self.last:
            self.last, last.stop_reason = None, "pause_turn"
            self._recorder.turn(last)

    def _before_turn(self, after: str | None, typed: str) -> None:
        recorder, driver = self._recorder, self._driver
        for call in [call for call in self._handed if self._handed[call].asker == _MAIN]:
            del self._handed[call]
            if call in recorder.open:
                recorder.finish(call, Result(_NO_RESULT, 1), loadable=False)
        if typed and self._in_terminal and typed != self._typed:  # Else it only tries again.
            self._typed = typed
            recorder.heard = driver.append(p.Note(typed)).n
        if after:
            driver.take_notes()
            chain = driver.log.chain()
            unheard = memory.unheard(chain, recorder.heard)
            if not any(words.images for words in unheard):  # Those wait for the next prompt.
                recorder.heard = chain[-1].n
                for edits in (self._edits, recorder.unsaved) if unheard else ():
                    edits.notes[after] = [words.text for words in unheard]
        recorder.meter.begin_turn()
        driver.tell(Activity("Thinking"))
        self._silence.heard()

    def _answered(self, exchange: Exchange, turn: Turn, parts: list[_Part]) -> w.Piece | None:
        if exchange.role == "main":
            if exchange is not self._main:  # The agent has given up on it, and asked again.
                return None
            self._typed, self.trouble, self.is_stuck = "", "", False
            if parts:
                self._recorder.turn(turn)
            elif self._in_terminal:
                self._recorder.turn(turn, settled=True)
            else:
                self.last = turn
        return self._hand_out(parts) if parts else None

    def _hand_out(self, parts: list[_Part]) -> w.Piece:
        part, *rest = parts
        denied = set()
        for call in part.calls:
            if verdict := self._recorder.request(call):
                self._edits.denied[call.id] = w.Denial(*call[1:], DENIED + verdict.reason)
                denied.add(call.id)
            elif part.asker == _MAIN and not (self._in_terminal or self._agent.profile.exit_status):
                self.awaited[call.id] = threading.Event()
            if part.piece.number:
                self._edits.joined.add(call.id)
                self._recorder.unsaved.joined.add(call.id)
            self._handed[call.id] = _Handed(part.asker, rest)
        items = [
            item | {"name": w.DENIED} if item.get("call_id", item.get("id")) in denied else item
            for item in part.piece.items
        ]
        return part.piece._replace(items=items)

    def _result(self, returned: w.Returned) -> Result:
        profile = self._agent.profile
        status = profile.status_in(returned.text[:1000]) or int(bool(returned.failed))
        return Result(re.sub(profile.wrapping, "", returned.text), status)

    def _charge(self, exchange: Exchange) -> None:
        if self.under_way.pop(id(exchange), None) and (counted := exchange.route.counted):
            usage = counted.usage(exchange.answer)
            if exchange.answer.is_whole or any(usage.values()):
                self._recorder.meter.charge(exchange.route.api, _model(exchange), usage)

    def _failed(self, exchange: Exchange, failure: Failure) -> None:
        self.under_way.pop(id(exchange), None)
        status, text, pause = failure
        what = f"server answered {status}" if status else "answer broke off"
        trouble = f"The model's {what}: {w.complaint(text)}"
        if status == 401:  # The agent would go on trying for minutes.
            raise ModelError(f"{trouble}. Check {KEYS[exchange.route.api][0]}, then resume.")
        if exchange is self._main or not self.is_stuck:
            self.trouble, self.is_stuck = trouble, exchange is self._main
        passing = status in (408, 429) or status >= 500 if status else not _FOR_GOOD.search(text)
        if exchange is self._main and passing:
            self._driver.append(p.Retry(trouble, time.time() + (pause or 0), status == 429))
            self._driver.tell(Activity(f"{trouble}. Waiting for another try.", "retrying"))


def _model(exchange: Exchange) -> str:
    return str(exchange.request.get("model"))[:200]
