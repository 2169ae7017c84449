"""Calls that come twice, on a kernel before Linux 5.19.

There a signal can take a caller away while the broker works for it. The work is done, the answer
finds nobody, and the caller makes its call again: a second rename would then fail, as its source is
gone. So an answer that was not delivered is kept for that thread's next call, if that is the same.
"""

from __future__ import annotations

from shepherd_ls.runtime.jail.launcher.broker.call import Call

_KEPT = 64
"""A thread that was killed never asks again."""


class Repeats:
    def __init__(self) -> None:
        self._undelivered: dict[int, tuple[Call, int]] = {}

    def keep(self, call: Call, value: int) -> None:
        self._undelivered[call.pid] = call, value
        for pid in list(self._undelivered)[:-_KEPT]:
            self._undelivered.pop(pid, None)

    def result_of(self, call: Call) -> int | None:
        """What the call gave when it was carried out, if it has been."""
        kept = self._undelivered.pop(call.pid, None)
        return kept[1] if kept and call.repeats(kept[0]) else None
