"""Which steps a run has paid for: its own and its attempts', but none that it inherited."""

from __future__ import annotations

from collections.abc import Iterable

from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.payloads import Payload
from shepherd_ls.runtime.trace.step import Step


def own(log: Log, steps: Iterable[Step]) -> list[Payload]:
    return [step.payload for step in steps if step.run == log.id]


def of_siblings(log: Log) -> list[Payload]:
    """Attempts share one limit of cost."""
    return of_attempts(Log(log.store, log.record().details.attempt_of or log.id), log.id)


def of_attempts(log: Log, but: str | None = None) -> list[Payload]:
    attempts = (Log(log.store, each.id) for each in log.attempts() if each.id != but)
    return [payload for each in attempts for payload in own(each, each.steps())]
