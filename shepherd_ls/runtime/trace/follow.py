"""Following a run from any process: its steps, with what streams between them in its place."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import closing

from shepherd_ls.runtime.trace.details import ACTIVE
from shepherd_ls.runtime.trace.events import Event
from shepherd_ls.runtime.trace.feed import FeedReader
from shepherd_ls.runtime.trace.log import Log

INTERVAL = 0.05


class Follower:
    def __init__(self, log: Log) -> None:
        self.ended = False
        self._log = log
        self._feed = FeedReader(log.store, log.id)
        self._next = 0

    def poll(self) -> list[Event]:
        """What is new. The first call gives every step, and what has streamed since the last."""
        record = self._log.record()  # First, so that the feed has all that led up to this head.
        head = -1 if record.head is None else record.head
        entries = self._feed.read()
        if not self._next:
            entries = [entry for entry in entries if entry.after >= head]
        self.ended = record.status not in ACTIVE
        if not entries and head < self._next:
            return []
        steps = self._log.steps()
        events: list[Event] = []
        for after, event in (*entries, (head, None)):
            events += steps[self._next : after + 1]
            events += [event] if event else []
            self._next = max(self._next, after + 1)
        return events

    def close(self) -> None:
        self._feed.close()


def follow(log: Log) -> Iterator[Event]:
    with closing(Follower(log)) as follower, log.wait_for_owner() as wait:
        while True:
            yield from follower.poll()
            if follower.ended:
                return
            wait.notice()
            time.sleep(INTERVAL)
