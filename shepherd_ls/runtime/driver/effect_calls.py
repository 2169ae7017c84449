"""Firing an effect for the agent: at once if it only reads or can be undone, else when approved.

An effect is host code, which may hang. So it runs in a thread of its own, with a command's limits
on time and output, and a stop does not wait for it.
"""

from __future__ import annotations

import math
import time
from contextlib import suppress
from dataclasses import replace

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.pending import Pending
from shepherd_ls.runtime.driver.waiting import wait_for_user
from shepherd_ls.runtime.effects import undo_log
from shepherd_ls.runtime.effects.effect import Answer, Offered
from shepherd_ls.runtime.effects.python import Effect
from shepherd_ls.runtime.errors import Cancelled, Rewound, ShepherdError, UsageError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.output import bounded
from shepherd_ls.runtime.store import Lock, new_id
from shepherd_ls.runtime.supervision.verdicts import Approve, Deny
from shepherd_ls.runtime.tools.bash import KILLED, TIMED_OUT
from shepherd_ls.runtime.tools.tool import Result
from shepherd_ls.runtime.trace import mail, payloads
from shepherd_ls.runtime.trace.details import Question
from shepherd_ls.runtime.trace.payloads import Json


def fire(driver: Driver, watch: Watch, call: str, name: str, given: Json) -> Result:
    try:
        effect = _find(driver, name)
    except UsageError as error:
        return Result(f"This was not done: the tool is not available. {error}", 1)
    try:
        effect.arguments(given)
    except ValueError as error:
        return Result(f"The input does not fit: {error}", 1)
    entry = payloads.Effect(new_id(), effect.name, given, effect.tier, "waiting", call=call)
    if effect.tier == "irreversible":
        try:
            verdict = driver.record(entry) or _wait(driver, entry)
        except (Rewound, Cancelled):
            driver.append(replace(entry, state="denied", reason="The run did not wait for it."))
            raise
        if isinstance(verdict, Deny):
            driver.append(replace(entry, state="denied", reason=verdict.reason))
            return Result(f"This was not done: it was denied. {verdict.reason}", 1)
    # Recorded first, so that after a crash its undo is still owed and it is never fired twice.
    driver.append(replace(entry, state="firing"))
    pending = Pending(lambda: _attempt(effect, given))
    if (answer := _in_time(pending, watch)) is None:
        return _leave(driver, effect, entry, pending, watch)
    driver.record(_ended(effect, entry, answer, watch.limit))
    return Result(bounded(answer.text, watch.limit), int(answer.failed), images=answer.images)


def _find(driver: Driver, name: str) -> Offered:
    if "__" in name and not driver.spec.has_effect(name):
        return driver.mcp.tool(name)
    return driver.context.effect(name)


def _attempt(effect: Offered, given: Json) -> Answer:
    try:
        return effect.answer(given)
    except BaseException as error:  # The user's function may even call `sys.exit`.
        cause = error if isinstance(error, ShepherdError) else repr(error)
        return Answer(f"It failed: {cause}", failed=True)


def _in_time(pending: Pending[Answer], watch: Watch) -> Answer | None:
    deadline = time.monotonic() + (watch.timeout or math.inf)

    def meanwhile() -> None:
        if time.monotonic() > deadline or (watch.cancel and watch.cancel.is_set()):
            raise TimeoutError

    with suppress(TimeoutError):
        return pending.result(meanwhile)
    return None


def _ended(effect: Offered, entry: payloads.Effect, answer: Answer, limit: int) -> payloads.Effect:
    text = bounded(answer.text, limit)
    if answer.failed:
        return replace(entry, state="failed", reason=text.removeprefix("It failed: ")[:1000])
    whole = isinstance(effect, Effect) and (text == answer.text or effect.undo_takes_result)
    return replace(entry, state="fired", result=answer.value if whole else text)


def _leave(
    driver: Driver, effect: Offered, entry: payloads.Effect, pending: Pending[Answer], watch: Watch
) -> Result:
    """Stop waiting for a call. If it can be undone, its end is still recorded when it comes."""
    effect.abandon()
    log, stopped = driver.log, driver.mailbox.interrupt.is_set()
    why = "It was interrupted." if stopped else f"It gave no answer in {watch.timeout:g} s."
    lock = log.store.lock(undo_log.running_lock(entry)) if effect.tier == "compensable" else None
    driver.append(replace(entry, state="cut_short", reason=why))

    def see_out(held: Lock) -> None:
        with held:
            log.append(_ended(effect, entry, pending.result(lambda: time.sleep(0.1)), watch.limit))
        undo_log.settle(log, driver.context.effect)

    if lock:
        Pending(lambda: see_out(lock))
    doubt = "" if effect.tier == "read_only" else " It may have taken effect, or may still."
    return Result(why + doubt, KILLED if stopped else TIMED_OUT)


def _wait(driver: Driver, entry: payloads.Effect) -> Approve | Deny:
    if not driver.spec.attended:
        return Deny("Nobody is there to approve it.")
    asked = Question(effect=entry.effect, input=entry.input, key=entry.key)
    activity = f"Waiting for approval of {entry.effect}"
    reply = wait_for_user(driver, asked, activity, driver.mailbox.attend)
    return Approve() if isinstance(reply, mail.Approve) else Deny(getattr(reply, "reason", ""))
