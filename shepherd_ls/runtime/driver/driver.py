"""The thread that owns a run: it records steps, heeds mail and asks the supervisors."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, assert_never

from shepherd_ls.runtime.driver.crew import Crew
from shepherd_ls.runtime.driver.history import rewind
from shepherd_ls.runtime.driver.pending import Pending
from shepherd_ls.runtime.errors import Cancelled, LimitError, Rewound, ShepherdError
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import Lock
from shepherd_ls.runtime.supervision import verdicts as v
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.events import Activity, Event
from shepherd_ls.runtime.trace.log import Status
from shepherd_ls.runtime.trace.step import State, Step

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

Program = Callable[["Driver"], Any]
_logger = logging.getLogger("shepherd_ls")


class Failed(ShepherdError):
    """The run's own work failed."""


class Driver:
    def __init__(self, run: Run, lock: Lock, jail: Jail, crew: Crew, settings: Settings) -> None:
        self.run = run
        self.log = run.log
        self.crew = crew
        self.settings = settings
        self.jail = jail
        self.activity = ""
        self.interrupt = threading.Event()
        """Set while mail or a limit calls for whatever is under way to end early."""
        self.begun = threading.Event()
        self.ended = threading.Event()
        self.deadline = time.monotonic() + settings.max_seconds
        self.attempts: list[Run] = []
        self._lock = lock
        self._loaded: State | None = None
        self._mailbox = threading.Lock()
        self._reverts = 0
        self._stopping = False
        self._thread: threading.Thread | None = None

    def start(self, program: Program) -> None:
        self._thread = threading.Thread(target=self._main, args=(program,), name=self.log.id)
        self._thread.daemon = True
        self._thread.start()
        threading.Thread(target=self._watch_mail, daemon=True).start()

    @property
    def is_current(self) -> bool:
        return self._thread is threading.current_thread()

    @property
    def is_alive(self) -> bool:
        return not self.ended.is_set()

    def stop(self) -> None:
        self._stopping = True
        self.interrupt.set()

    def tell(self, event: Event) -> None:
        if isinstance(event, Activity):
            self.activity = event.text
        if self.crew.listener:
            try:
                self.crew.listener(event)
            except Exception:  # A closed pipe or a bug in a display must not cost the run.
                _logger.debug("A listener failed", exc_info=True)

    def attend(self, *, notes: bool = False) -> None:
        """Act on limits and mail. Notes wait for a new turn: the model must have seen them."""
        with self._mailbox:  # Else the watcher could raise the flag for mail that is dealt with.
            self.interrupt.clear()
        if self._stopping:
            raise Cancelled
        if time.monotonic() > self.deadline:
            raise LimitError(
                f"The run reached its limit of {self.settings.max_seconds:g} seconds. "
                "Its work so far is kept: resume it, or raise `max_seconds`."
            )
        for number, kind, body in self.log.mail():
            if kind == "stop":
                self.log.dismiss(number)
                raise Cancelled
            if kind == "revert":
                try:
                    self.revert(body["step"], body["reason"])
                finally:
                    self.log.dismiss(number)
                raise Rewound
            if kind == "note" and notes:
                with self.log.store.transaction():
                    self.log.dismiss(number)
                    step = self.log.append(p.Note(body["text"]))
                self.tell(step)

    def append(self, payload: p.Payload, state: State | None = None) -> Step:
        """Add a step that no supervisor is asked about."""
        step = self.log.append(payload, state)
        self.begun.set()
        self.tell(step)
        return step

    def record(self, payload: p.Payload, state: State | None = None) -> v.Deny | v.Approve | None:
        """Add a step, and carry out what the supervisors say of it."""
        step = self.append(payload, state)
        answer = None
        for supervisor in self.crew.supervisors:
            answer = self._carry_out(self._consult(supervisor, step), step) or answer
            if isinstance(answer, v.Deny):
                break
        return answer

    def open_with(self, payload: p.Payload, state: State | None = None) -> None:
        """Record a step that comes before the work, which then starts from wherever the head is."""
        with suppress(Rewound):
            self.record(payload, state)

    def revert(self, step: int, reason: str) -> None:
        self._loaded = None
        self.jail.load(self.jail.snapshot, self.jail.snapshot, Live())  # Ends its processes.
        self.tell(rewind(self.run, step, reason))

    def ready(self) -> Jail:
        """The jail in the head's state, with its background processes."""
        head = self.log.head()
        assert head is not None
        if head.state != self._loaded:
            live = Live.load(self.log.store, head.state.live)
            self.jail.load(*self.log.snapshots(head), live)
            self._loaded = head.state
            if live.jobs or live.image:
                commands = [job.command for job in live.jobs]
                if (reason := self.jail.revive(live)) is None:
                    self.append(p.Restore("restored", commands))
                else:
                    self.append(p.Restore("restarted", commands, f"{reason}."))
        return self.jail

    def checkpoint(self) -> State:
        """Store what the jail holds now."""
        assert self._loaded is not None
        store = self.log.store
        self.jail.checkpoint()
        with store.transaction():
            snapshot, live = self.jail.snapshot.save(store), self.jail.live.save(store)
        self._loaded = State(self._loaded.base, snapshot, live)
        return self._loaded

    def forget(self) -> None:
        """The jail no longer matches the head."""
        self._loaded = None

    def _consult(self, supervisor: v.Supervisor, step: Step) -> object:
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

    def _carry_out(self, verdict: object, step: Step) -> v.Deny | v.Approve | None:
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
                self.revert(verdict.step, verdict.reason)
                self._count_revert(verdict.reason)
                raise Rewound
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

    def _watch_mail(self) -> None:
        with suppress(ShepherdError):
            while not self.ended.wait(0.05):
                with self._mailbox:
                    urgent = any(kind in ("stop", "revert") for _, kind, _ in self.log.mail())
                    if not (urgent or self._stopping or time.monotonic() > self.deadline):
                        continue
                    self.interrupt.set()
                for attempt in list(self.attempts):
                    attempt.stop()

    def _main(self, program: Program) -> None:
        status: Status = "failed"
        result = error = None
        try:
            result, status = program(self), "done"
        except Cancelled as stop:
            status, error = "stopped", str(stop) or None
        except Rewound:
            status, error = "stopped", "It was reverted, and has no agent to try another way."
        except ShepherdError as failure:
            error = str(failure)
        except OSError as failure:
            error = f"{failure}. Check the disk that holds {self.log.store.path}, then resume."
        except Exception as failure:
            _logger.debug("The run failed", exc_info=True)
            error = f"An internal error ended the run: {failure!r}. Please report it."
        try:
            for attempt in self.attempts:
                attempt.stop()
            self.jail.close()
            with suppress(ShepherdError):  # With no store to write to, it shows as interrupted.
                kept = {} if result is None else {"result": result}
                self.log.update(status, error=error, waiting=None, **kept)
                self.run.workspace.tidy(self.settings)
        finally:
            self._lock.release()
            self.begun.set()
            self.ended.set()
