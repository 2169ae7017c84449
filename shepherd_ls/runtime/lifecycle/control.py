"""Acting on a run from outside its driver, whichever process owns it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.driver import history
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.trace.log import ACTIVE, Log

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run


def deliver(log: Log, kind: str, **body: Any) -> bool:
    """Hand a request to the run's owner and wait until it is done. False if nobody took it."""
    number = log.post(kind, **body)
    while any(each == number for each, _, _ in log.mail()):
        if log.record().status not in ACTIVE:
            return not log.dismiss(number)
        time.sleep(0.01)
    return True


@contextmanager
def owning(log: Log) -> Iterator[bool]:
    """Own a run that has ended. Gives False while it has a live owner."""
    if not (lock := log.own()):
        yield False
        return
    with lock:
        if log.record().status in ACTIVE:  # Only our lock makes it look so.
            log.update("interrupted", waiting=None)
        yield True


def revert(run: Run, step: int, reason: str) -> None:
    log = run.log
    log.step(step)
    if run.driver and run.driver.is_current:
        run.driver.revert(step, reason)
        return
    while True:
        with owning(log) as owned:
            if owned:
                history.rewind(run, step, reason)
                log.update(result=None)
                return
        if deliver(log, "revert", step=step, reason=reason):
            return


def merge(run: Run, other: Run) -> None:
    if run.driver and run.driver.is_current:
        run.driver.tell(history.merge(run, other))
        return
    with owning(run.log) as owned:
        if not owned:
            raise UsageError(f"Run {run.id} is still running. Wait for it before merging into it.")
        history.merge(run, other)


def answer(log: Log, kind: str, reason: str = "") -> None:
    record = log.record()
    waiting = record.details.get("waiting") if record.status == "waiting" else None
    if not waiting:
        raise UsageError(f"Run {log.id} is {record.status}, and waits for no answer.")
    number = log.post(kind, key=waiting["key"], reason=reason)
    while (record := log.record()).status == "waiting" and record.details["waiting"] == waiting:
        time.sleep(0.01)
    if log.dismiss(number):
        raise UsageError(f"Run {log.id} stopped waiting before your answer came. See its trace.")
