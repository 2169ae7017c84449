"""Acting on a run from outside its driver, whichever process owns it."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import StoreError, Suspended, UsageError
from shepherd_ls.runtime.jail.network.hosts import split
from shepherd_ls.runtime.lifecycle.owner_lock import continue_owner, signal_owner
from shepherd_ls.runtime.lifecycle.project import LocalRun
from shepherd_ls.runtime.lock_wait import Wait
from shepherd_ls.runtime.settings import HOST_FORMS
from shepherd_ls.runtime.trace import mail
from shepherd_ls.runtime.trace.details import ACTIVE, ASK_USER
from shepherd_ls.runtime.trace.images import read_images
from shepherd_ls.runtime.trace.log import Log

STOP_SECONDS = 10
"""How long an owner has to end its step and keep the files, before it is killed."""
_KILLED = "Its process did not answer, so it was killed. The step that was under way is lost."


def stop(local: LocalRun) -> None:
    log = local.log
    if driver := local.live_driver:
        driver.stop()
        if not driver.is_current:
            driver.ended.wait()
    elif log.status() in ACTIVE:
        _stop_elsewhere(log)


def _stop_elsewhere(log: Log) -> None:
    store, number = log.store, None
    continue_owner(store, log.id)  # Suspended, it reads no mail, and may hold the database.
    try:
        with store.reserve_lent():
            number = log.post(mail.Stop())
    except StoreError:  # An owner that may be killed takes SIGTERM for a stop.
        if not signal_owner(store, log.id, signal.SIGTERM):
            raise
    patience, killed = time.monotonic() + STOP_SECONDS, False
    while log.status() in ACTIVE and time.monotonic() < patience:
        time.sleep(0.02)
    if log.status() in ACTIVE:
        killed = signal_owner(store, log.id, signal.SIGKILL)
    with log.wait_for_owner() as wait:
        while log.status() in ACTIVE:
            wait.pause()
    with store.reserve_lent():
        if number is not None:
            log.dismiss(number)
        if killed and (lock := log.take_over()):
            with lock, log.editing("stopped") as details:
                details.error = _KILLED


def note(log: Log, text: str, images: Sequence[str | PathLike[str]] = ()) -> None:
    if not isinstance(text, str) or not text.strip():
        raise UsageError("The note is empty. Say what the agent should know.")
    record = log.record()
    if record.status not in ACTIVE:
        raise UsageError(f"Run {log.id} is {record.status}. Resume it with a prompt instead.")
    if not record.details.takes_notes:
        raise UsageError(
            f"Run {log.id} has no agent to read a note. Follow up with a prompt when it has ended."
        )
    letter = mail.Note(text, read_images(images, log.store.root))
    with log.editing():  # So that every window shows it as waiting.
        log.post(letter)


def allow(log: Log, host: str, *, always: bool) -> None:
    """Returns once a live run can reach the host."""
    if not isinstance(host, str) or not split(host):
        raise UsageError(f"{host!r:.80} is not a host. Write it as {HOST_FORMS}.")
    is_live = log.status() in ACTIVE
    with log.editing() as details:
        if always:
            trust.allow_host(log.store.root, host)
        if host not in details.allowed:
            details.allowed += [] if always else [host]
            # In the same transaction, or the agent could get past the host and end untold.
            if is_live and details.model and details.takes_notes:
                log.post(mail.Note(f"I have allowed {host}. Commands can reach it from now on."))
    if is_live:
        _deliver(log, mail.Allow())


def revert(local: LocalRun, step: int, reason: str) -> None:
    from shepherd_ls.runtime.driver.history import rewind

    log = local.log
    log.step(step)
    if (driver := local.live_driver) and driver.is_current:
        driver.revert(step, reason)
        return
    while True:
        if lock := log.take_over():
            with lock:
                rewind(local.context, step, reason)
                with log.editing() as details:
                    details.result = None
            return
        if _deliver(log, mail.Revert(step, reason)):
            return


def merge(local: LocalRun, other: LocalRun) -> None:
    from shepherd_ls.runtime.driver import history

    if (driver := local.live_driver) and driver.is_current:
        driver.tell(history.merge(local.context, other.proposal))
    elif lock := local.log.take_over():
        with lock:
            history.merge(local.context, other.proposal)
    else:
        raise UsageError(
            f"Run {local.log.id} is still running. Wait for it before merging into it."
        )


def retry(log: Log) -> None:
    if (status := log.record().status) != "running":
        raise UsageError(f"Run {log.id} is {status}, so it is not waiting for a model.")
    _deliver(log, mail.Retry())


def answer(log: Log, text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise UsageError("The answer is empty. Give one, or `deny` to leave it to the agent.")
    reply(log, lambda key: mail.Answer(key, text))


def reply(log: Log, to: Callable[[str], mail.Reply]) -> None:
    """`to` makes the reply from the key of what the run waits for."""
    record = log.record()
    if record.status != "waiting" or not (asked := record.details.waiting):
        raise UsageError(f"Run {log.id} is {record.status}, and waits for no answer.")
    letter, is_question = to(asked["key"]), asked["effect"] == ASK_USER
    if is_question and isinstance(letter, mail.Approve):
        raise UsageError(f"Run {log.id} has asked a question. Reply to it with `answer`.")
    if not is_question and isinstance(letter, mail.Answer):
        raise UsageError(f"Run {log.id} waits to run {asked['effect']}. `approve` or `deny` it.")
    number = log.post(letter)
    with _awaiting(log, number) as wait:
        while (record := log.record()).status == "waiting" and record.details.waiting == asked:
            wait.pause()
    if log.dismiss(number):
        raise UsageError(f"Run {log.id} stopped waiting before your answer came. See its trace.")


def _deliver(log: Log, request: mail.Request) -> bool:
    """Hand a request to the run's owner and wait until it is done. False if nobody took it."""
    number = log.post(request)
    with _awaiting(log, number) as wait:
        while any(letter.number == number for letter in log.mail()):
            if log.status() not in ACTIVE:
                return not log.dismiss(number)
            wait.pause()
    return True


@contextmanager
def _awaiting(log: Log, number: int) -> Iterator[Wait]:
    """A request that was reported as failed must not take effect when its owner goes on."""
    with log.wait_for_owner() as wait:
        try:
            yield wait
        except Suspended:
            log.dismiss(number)
            raise
