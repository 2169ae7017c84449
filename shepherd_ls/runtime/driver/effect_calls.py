"""Firing an effect for the agent: at once if it can be undone, else only when approved."""

from __future__ import annotations

import json
import math
import time
from dataclasses import replace

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.errors import Cancelled, Rewound, UsageError
from shepherd_ls.runtime.store import new_id
from shepherd_ls.runtime.supervision.verdicts import Approve, Deny
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace import mail, payloads
from shepherd_ls.runtime.trace.events import Activity
from shepherd_ls.runtime.trace.payloads import Json


def fire(driver: Driver, name: str, given: Json) -> Result:
    try:
        effect = driver.context.effect(name)
    except UsageError as error:
        return Result(f"This was not done: the tool is not available. {error}", 1)
    try:
        effect.arguments(given)
    except ValueError as error:
        return Result(f"The input does not fit: {error}", 1)
    entry = payloads.Effect(new_id(), effect.name, given, effect.tier, "waiting")
    if effect.tier == "irreversible":
        try:
            answer = driver.record(entry) or _wait(driver, entry)
        except (Rewound, Cancelled):
            driver.append(replace(entry, state="denied", reason="The run did not wait for it."))
            raise
        if isinstance(answer, Deny):
            driver.append(replace(entry, state="denied", reason=answer.reason))
            return Result(f"This was not done: it was denied. {answer.reason}", 1)
    # Recorded first, so that after a crash its undo is still owed and it is never fired twice.
    driver.append(replace(entry, state="firing"))
    try:
        result = effect.fire(given)
    except Exception as error:
        driver.append(replace(entry, state="failed", reason=repr(error)))
        return Result(f"It failed: {error!r}", 1)
    driver.record(replace(entry, state="fired", result=result))
    return Result(result if isinstance(result, str) else json.dumps(result))


def _wait(driver: Driver, entry: payloads.Effect) -> Approve | Deny:
    if not driver.spec.attended:
        return Deny("Nobody is there to approve it.")
    with driver.log.editing("waiting") as details:
        details.waiting = {"effect": entry.effect, "input": entry.input, "key": entry.key}
    driver.tell(Activity(f"Waiting for approval of {entry.effect}", "waiting"))
    mailbox = driver.mailbox
    left, mailbox.deadline = mailbox.deadline - time.monotonic(), math.inf
    try:
        while True:
            time.sleep(0.05)
            mailbox.attend()
            for number, answer in driver.log.mail():
                if isinstance(answer, mail.Approve | mail.Deny) and answer.key == entry.key:
                    _stop_waiting(driver, number)
                    return Deny(answer.reason) if isinstance(answer, mail.Deny) else Approve()
    except Rewound:
        _stop_waiting(driver)
        raise
    finally:
        mailbox.deadline = time.monotonic() + left  # The user's time is not the run's.


def _stop_waiting(driver: Driver, answer: int | None = None) -> None:
    with driver.log.editing("running") as details:
        details.waiting = None
        if answer is not None:
            driver.log.dismiss(answer)
