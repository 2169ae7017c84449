"""Firing an effect for the agent: at once if it can be undone, else only when approved."""

from __future__ import annotations

import json
import time
from dataclasses import replace

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.effects.python import Effect
from shepherd_ls.runtime.errors import Cancelled, Rewound
from shepherd_ls.runtime.store import new_id
from shepherd_ls.runtime.supervision.verdicts import Approve, Deny
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.events import Activity
from shepherd_ls.runtime.trace.payloads import Json


def fire(driver: Driver, effect: Effect, given: Json) -> Result:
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
            return Result(f"This was not done: it was denied. {answer.reason}", 1, refused=True)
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
    if not driver.crew.attended:
        return Deny("Nobody is there to approve it.")
    log = driver.log
    log.update("waiting", waiting={"effect": entry.effect, "input": entry.input, "key": entry.key})
    driver.tell(Activity(f"Waiting for approval of {entry.effect}"))
    try:
        while True:
            driver.deadline += 0.025  # The user's time is not the run's.
            time.sleep(0.02)
            driver.attend()
            for number, kind, body in log.mail():
                # The key keeps a late answer from approving the next effect.
                if kind in ("approve", "deny") and body["key"] == entry.key:
                    with log.store.transaction():
                        log.update("running", waiting=None)
                        log.dismiss(number)
                    return Approve() if kind == "approve" else Deny(body["reason"])
    except Rewound:
        log.update("running", waiting=None)
        raise
