"""Telling the user that a model has gone quiet, so that a hung one does not pass for thinking."""

from __future__ import annotations

import time

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.trace.events import Activity

PATIENCE = 15.0
"""Seconds without a sign of life before it is said."""
_REPEAT = 5


class Silence:
    def __init__(self, driver: Driver, usual: str = "Thinking") -> None:
        self._driver = driver
        self._usual = Activity(usual)
        self._since = time.monotonic()
        self._said: Activity | None = None

    def heard(self) -> None:
        """Any thread may call it."""
        self._since = time.monotonic()

    def excuse(self, words: str, seconds: float) -> None:
        """Nothing is expected for so long, and `words` say why."""
        self._since = time.monotonic() + seconds
        self._say(Activity(words, "retrying"))

    def check(self) -> None:
        """Call it often while waiting."""
        quiet = time.monotonic() - self._since
        if quiet >= PATIENCE:
            seconds = quiet - (quiet - PATIENCE) % _REPEAT
            self._say(Activity(f"No answer from the model for {seconds:.0f} s", "stalled"))
        elif quiet >= 0 and self._said:
            self._say(self._usual)

    def _say(self, activity: Activity) -> None:
        if activity != self._said:
            self._said = activity
            self._driver.tell(activity)
