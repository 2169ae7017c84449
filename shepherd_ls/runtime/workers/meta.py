"""The worker that lets a meta-agent lead: it forks attempts, and merges what it keeps.

A meta-agent is a plain function, with no state that could be stored. To resume one, it is simply
called again. Each fork that it asks for a second time is the attempt that it had before, which goes
on from where it stopped (see `lifecycle.fork`). So no finished work is done twice.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.errors import Failed, Rewound, ShepherdError
from shepherd_ls.runtime.supervision.protocols import MetaAgent
from shepherd_ls.runtime.trace import mail
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.workers.worker import Abilities, Worker


@dataclass(frozen=True)
class MetaWorker:
    meta: MetaAgent
    model: str | None
    abilities: ClassVar[Abilities] = Abilities(
        denies_calls=True, takes_notes=True, forks_conversation=False
    )

    def work(self, driver: Driver) -> Any:
        if any(step.files for step in driver.log.chain()):  # It had begun to merge.
            driver.revert(0, "")
        pass_notes_on(driver.log, [each.id for each in driver.log.attempts()])
        try:
            with _minding_attempts(driver):
                result = self.meta(driver.context.run)
        except Rewound:
            raise
        except Exception as error:
            _end(driver)
            plain = isinstance(error, ShepherdError | RuntimeError)
            raise Failed(" ".join((str(error) if plain else repr(error)).split())[:500]) from error
        _end(driver)
        return _storable(driver.log, result)


@dataclass(frozen=True)
class Checked:
    """An agent that goes on from a best-of or a pair. Done still means that the check passes."""

    agent: Worker
    check: str

    @property
    def abilities(self) -> Abilities:
        return self.agent.abilities

    @property
    def model(self) -> str | None:
        return self.agent.model

    def work(self, driver: Driver) -> Any:
        result = self.agent.work(driver)
        outcome = driver.context.try_(["bash", "-c", self.check])
        if outcome.exit_code:
            with driver.log.editing() as details:
                details.result = result
            said = " ".join(outcome.output.decode(errors="replace").split())[-300:]
            raise Failed(f"`{self.check}` fails on this proposal. Follow up to mend it. {said}")
        return result


def pass_notes_on(log: Log, attempts: list[str]) -> None:
    """A note to the run is meant for the agents that do its work."""
    for number, request in log.mail() if attempts else ():
        if isinstance(request, mail.Note):
            with log.store.transaction():
                log.dismiss(number)
                for attempt in attempts:
                    Log(log.store, attempt).post(request)


@contextmanager
def _minding_attempts(driver: Driver) -> Iterator[None]:
    """The meta-agent waits for its attempts, so ending them is how a stop reaches it."""
    over = threading.Event()

    def stop_all() -> None:
        for attempt in list(driver.attempts):
            with suppress(ShepherdError):
                attempt.stop()

    def mind() -> None:
        with suppress(ShepherdError):
            while not over.wait(0.05):
                pass_notes_on(driver.log, [each.id for each in list(driver.attempts)])
                if driver.mailbox.interrupt.is_set():
                    stop_all()

    threading.Thread(target=mind, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        stop_all()


def _end(driver: Driver) -> None:
    driver.mailbox.attend()  # If it was stopped, that is the real cause of whatever it did next.
    with driver.log.editing() as details:
        details.meta_ended = True


def _storable(log: Log, result: object) -> Any:
    try:
        return json.loads(json.dumps(result, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        with log.editing() as details:
            details.warnings.append(
                f"The meta-agent's result was not kept: {error}. Have it return JSON values."
            )
        return None
