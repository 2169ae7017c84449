"""A run's wait for the user, who approves an effect or answers a question from any process."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.errors import Rewound
from shepherd_ls.runtime.trace import mail
from shepherd_ls.runtime.trace.details import Question
from shepherd_ls.runtime.trace.events import Activity


def wait_for_user(
    driver: Driver, asked: Question, activity: str, gives_up: Callable[[], bool | None]
) -> mail.Reply | None:
    """The user's reply, or None once `gives_up` says so. That may also raise."""
    with driver.log.editing("waiting") as details:
        details.waiting = asked
    driver.tell(Activity(activity, "waiting"))
    mailbox = driver.mailbox
    left, mailbox.deadline = mailbox.deadline - time.monotonic(), math.inf
    try:
        while not gives_up():
            for number, reply in driver.log.mail():
                if isinstance(reply, mail.Reply) and reply.key == asked["key"]:
                    _stop_waiting(driver, number)
                    return reply
            time.sleep(0.05)
        _stop_waiting(driver)
        return None
    except Rewound:
        _stop_waiting(driver)
        raise
    finally:
        mailbox.deadline = time.monotonic() + left  # The user's time is not the run's.


def _stop_waiting(driver: Driver, reply: int | None = None) -> None:
    with driver.log.editing("running") as details:
        details.waiting = None
        if reply is not None:
            driver.log.dismiss(reply)
