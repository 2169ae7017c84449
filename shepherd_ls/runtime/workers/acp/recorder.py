"""Turning what an external agent does into steps, like those of our own agent."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shepherd_ls.runtime.agents.agent import Agent
from shepherd_ls.runtime.agents.profile import TOOLS
from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.tool_calls import STOPPED, keep_changes, tool_step
from shepherd_ls.runtime.gateway.wire import Call, Edits
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Rejected
from shepherd_ls.runtime.jail.network.hosts import spell
from shepherd_ls.runtime.jail.output import Bounded, bounded, readable
from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.store import new_id
from shepherd_ls.runtime.supervision.verdicts import Deny
from shepherd_ls.runtime.tools.bash import KILLED
from shepherd_ls.runtime.tools.refusals import with_refusals
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.events import Activity, Output
from shepherd_ls.runtime.trace.step import State
from shepherd_ls.runtime.trace.wording import relative_subject
from shepherd_ls.runtime.workers.acp.meter import Meter

_CATCH_UP = 3
"""After so many seconds the step is stored anyway, and a fork is told of its result."""
_UNCALLED = "These changes were made outside any call that the agent reported."


@dataclass
class Turn:
    """One answer of the model, not yet recorded."""

    blocks: list[p.Json] = field(default_factory=list)
    calls: Sequence[Call] = ()
    stop_reason: str = "end_turn"
    model: str = ""
    seconds: float = 0.0

    @property
    def text(self) -> str:
        return "\n".join(each["text"] for each in self.blocks if each["type"] == "text").strip()


@dataclass
class OpenCall:
    request: p.ToolRequest
    printed: Bounded
    began: float = field(default_factory=time.monotonic)
    result: Result | None = None
    """As a report or a side request gave it. After a compaction the model is never sent it."""


class Recorder:
    """One life of the agent's process. Only the driver's thread uses it."""

    def __init__(self, driver: Driver, agent: Agent, meter: Meter, *, in_terminal: bool) -> None:
        self.driver, self.meter = driver, meter
        self.own_hosts = set(agent.profile.hosts if agent.login else ())
        """The agent's way to its model, which is no call's doing."""
        self._agent, self._profile = agent.name, agent.profile
        self._can_wait = not (in_terminal or agent.own.command)
        self.open: dict[str, OpenCall] = {}
        self.session = ""
        self.heard = -1
        """The last step whose words the agent has been given."""
        self.unsaved = Edits()
        """The gateway's edits that no step holds yet."""
        self._before = driver.jail.snapshot

    @property
    def folder(self) -> str:
        """The workspace, as the agent knows it."""
        return self.driver.jail.inward(str(self.driver.jail.root))

    def turn(self, turn: Turn, *, settled: bool = False) -> None:
        """`settled`: the agent is at rest, with this answer in its files."""
        state = self.loose_changes() if settled else None
        self.driver.record(self._model_step(turn, settled=settled), state)

    def request(self, call: Call) -> Deny | None:
        # Each agent puts its own prefix on our tools. Supervisors and editors know them without.
        name = call.name.removeprefix(f"mcp__{TOOLS}__").removeprefix(f"{TOOLS}_")
        given = self._outward(call.input)
        subject = relative_subject(given, str(self.driver.jail.root))
        request = p.ToolRequest(call.id, self._outward(name), given, subject)
        self.driver.mailbox.attend()
        if isinstance(denied := self.driver.record(request), Deny):
            return denied
        self.driver.mailbox.attend()
        self.open[call.id] = OpenCall(request, Bounded(self.driver.settings.max_output_bytes))
        self.driver.tell(Activity(request.summary, "tool"))
        return None

    def print(self, call: str, text: str) -> None:
        if text and (running := self.open.get(call)):
            running.printed.add(data := self._outward(text).encode(errors="replace"))
            self.driver.tell(Output(data))

    def so_far(self, call: str) -> Result:
        """The result of a call that does not run to its end."""
        printed = readable(self.open[call].printed.value())
        return Result(f"{printed}\n{STOPPED}".lstrip("\n"), KILLED)

    def finish(
        self, call: str, result: Result, *, loadable: bool = True, ends_turn: bool = False
    ) -> None:
        """`loadable`: the agent's conversation can go on from here, which a sub-agent's cannot."""
        waiting = self._profile.catching_up(self.session, call, ends_turn=ends_turn)
        if loadable and waiting and self._can_wait:
            self.driver.jail.run(
                waiting, watch=Watch(_CATCH_UP, cancel=self.driver.mailbox.interrupt)
            )
        step, state = self._tool_step(self.open.pop(call), result, loadable=loadable)
        self.driver.record(step, state)
        if state is None:  # The jail went back to its last checkpoint, and the agent ended.
            self.driver.take_back(self.driver.log.chain()[-1].n, step.output[-500:].strip())
        self.driver.mailbox.attend()

    def loose_changes(self) -> State:
        """Take a checkpoint. Files that changed get a step, so that a guard sees them too."""
        request = p.ToolRequest(f"loose-{new_id()}", self._agent, {"title": "outside any call"})
        step, state = self._tool_step(OpenCall(request, Bounded(0)), Result(""))
        if step.files or step.refused:
            step = replace(step, output=(_UNCALLED * bool(step.files) + step.output).strip())
            self.driver.append(request)
            self.driver.record(step, state)
        if state is None:
            raise Rejected(step.output)
        return state

    def cut_off(self) -> None:
        """The agent ends before its turn does. Keep what it has done, and what that has cost."""
        if self.meter.has_unrecorded:
            self.driver.append(self._model_step(Turn(stop_reason="interrupted"), settled=False))
        if not self.open:
            self.loose_changes()
        for call in reversed(list(self.open)):
            result, running = self.so_far(call), self.open.pop(call)
            step, state = self._tool_step(running, running.result or result, loadable=not self.open)
            self.driver.record(replace(step, interrupted=running.result is None), state)

    def _model_step(self, turn: Turn, *, settled: bool) -> p.Model:
        uses = [{"type": "tool_use", **call._asdict()} for call in turn.calls]
        content = self._outward([*turn.blocks, *uses])
        usage, cost = self.meter.take()
        log = self.driver.log
        if turn.model and log.record().details.model != turn.model:
            with log.editing() as details:
                details.model = turn.model
        return p.Model(
            self._outward(turn.text),
            content,
            turn.stop_reason,
            turn.model or self._agent,
            usage,
            round(turn.seconds, 3),
            cost,
            agent=self._agent,
            session=self._session() if settled else None,
        )

    def _tool_step(
        self, running: OpenCall, result: Result, *, loadable: bool = False
    ) -> tuple[p.Tool, State | None]:
        driver, jail, request = self.driver, self.driver.jail, running.request
        seconds = round(time.monotonic() - running.began, 3)
        output = bounded(self._outward(result.output), driver.settings.max_output_bytes)
        result = result._replace(output=output)
        result = with_refusals(jail, result, str(request.input), str(jail.root))
        state, result = keep_changes(driver, result)
        made = changes(driver.context.layer_store, self._before, jail.snapshot, jail.base)
        self._before = jail.snapshot
        network = [
            each
            for each in jail.take_connections()
            if spell(each["host"], each["port"]) not in self.own_hosts
            and (each["host"] not in self._profile.chatter or each["host"] in str(request.input))
        ]
        session = self._session() if state and loadable else None
        return replace(tool_step(request, result, made, seconds, network), session=session), state

    def _session(self) -> p.Session | None:
        if not self.session:
            return None
        edits, self.unsaved = self.unsaved, Edits()
        return p.Session(
            id=self.session,
            folder=self.folder,
            heard=self.heard,
            notes=edits.notes,
            joined=sorted(edits.joined),
        )

    def _outward(self, value: Any) -> Any:
        """With the user's paths, and as text that can be stored."""
        if isinstance(value, dict):
            return {self._outward(key): self._outward(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._outward(each) for each in value]
        if not isinstance(value, str):
            return value
        return os.fsdecode(self.driver.jail.backend.outward(value.encode(errors="replace")))
