"""Asking a run's supervisors about each step, and carrying out their verdicts.

A supervisor is the user's code, and may hang or fail. So it runs in a thread of its own while the
driver goes on heeding its mail, and any failure of it ends the run before the next call.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn, assert_never

from shepherd_ls.runtime.driver.pending import Pending
from shepherd_ls.runtime.errors import Cancelled, Failed, LimitError, Rewound, ShepherdError
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.supervision import verdicts as v
from shepherd_ls.runtime.supervision.protocols import SupervisedRun, Supervisor
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.step import Step

Answer = v.Deny | v.Approve | None


@dataclass
class Supervisors:
    members: Sequence[Supervisor]
    run: SupervisedRun
    settings: Settings
    append: Callable[[p.Payload], object]
    revert: Callable[[int, str], None]
    attend: Callable[[], None]
    _reverts: int = 0

    def judge(self, step: Step) -> Answer:
        answer = None
        for supervisor in self.members:
            answer = self._carry_out(self._consult(supervisor, step), step) or answer
            if isinstance(answer, v.Deny):
                break
        return answer

    def take_back(self, step: int, reason: str) -> NoReturn:
        self.revert(step, reason)
        self._count_revert(reason)
        raise Rewound

    def _consult(self, supervisor: Supervisor, step: Step) -> object:
        patience = time.monotonic() + self.settings.supervisor_seconds
        rewound = False

        def meanwhile() -> None:
            nonlocal rewound
            if time.monotonic() > patience:
                raise Failed(
                    f"A supervisor took over {self.settings.supervisor_seconds:g} s at step "
                    f"{step.n}, so the run was stopped. Mend it, or raise `supervisor_seconds`."
                )
            try:
                self.attend()
            except Rewound:  # It may be the supervisor itself that waits for this revert.
                rewound = True

        def ask() -> object:
            try:
                return supervisor(self.run, step)
            except BaseException as error:
                cause = error if isinstance(error, ShepherdError) else repr(error)
                raise Failed(
                    f"A supervisor failed at step {step.n}, so the run was stopped: {cause}"
                ) from error

        verdict = Pending(ask).result(meanwhile)
        if rewound:
            self._count_revert("")
            raise Rewound
        return verdict

    def _carry_out(self, verdict: object, step: Step) -> Answer:
        if verdict is None:
            return None
        if not isinstance(verdict, v.Verdict):
            raise Failed(f"A supervisor answered {verdict!r:.60}. It must give a verdict or None.")
        waiting = isinstance(step.payload, p.Effect) and step.payload.state == "waiting"
        match verdict:
            case v.Approve():
                if not waiting:
                    return None
                self.append(p.Verdict("approve", verdict.reason, step.n))
                return verdict
            case v.Deny():
                if not (waiting or isinstance(step.payload, p.ToolRequest)):
                    raise Failed(
                        f"A supervisor denied step {step.n}, a {step.kind} that has happened. "
                        "Deny the tool_request before it, or answer with Revert."
                    )
                call = getattr(step.payload, "call", None)
                self.append(p.Verdict("deny", verdict.reason, step.n, call))
                return verdict
            case v.Inject():
                self.append(p.Verdict("inject", verdict.note, step.n))
                return None
            case v.Revert():
                self.append(p.Verdict("revert", verdict.reason, step.n))
                return self.take_back(verdict.step, verdict.reason)
            case v.Stop():
                self.append(p.Verdict("stop", verdict.reason, step.n))
                raise Cancelled(verdict.reason)
            case _:
                assert_never(verdict)

    def _count_revert(self, reason: str) -> None:
        self._reverts += 1
        if self._reverts > self.settings.max_reverts:
            raise LimitError(
                f"A supervisor reverted this run {self._reverts} times, which is more than "
                f"`max_reverts`. The last reason: {' '.join(reason.split()) or 'none':.200}"
            )
