"""Passing a live run's text and output on to the editor, whichever process owns the run."""

from __future__ import annotations

import asyncio
import codecs
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.state.documents import Stamp, stamp

if TYPE_CHECKING:
    from shepherd_ls.runtime.summary import Summary
    from shepherd_ls.runtime.trace.log import Log

_INTERVAL = 0.05
_MOST = 64_000
"""Characters in one notification. A flood of output loses its older part, as in a terminal."""


class _Stream:
    def __init__(self, log: Log, since_step: int) -> None:
        from shepherd_ls.runtime.trace.feed import FeedReader

        self.feed = FeedReader(log.store, log.id)
        self._run = log.id
        self._since_step = since_step
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read(self) -> list[Json]:
        found = []
        for (step, kind), pieces in groupby(self._pieces(), key=lambda piece: piece[:2]):
            text = "".join(piece[2] for piece in pieces)
            text = text if len(text) <= _MOST else f"…{text[-_MOST:]}"
            found.append({"run": self._run, "kind": kind, "text": text, "after": step})
        return found

    def _pieces(self) -> Iterator[tuple[int, str, str]]:
        from shepherd_ls.runtime.trace.events import Output, Text, Thinking

        for after, event in self.feed.read():
            if after >= self._since_step and isinstance(event, Text):
                yield after, "text", event.text
            elif after >= self._since_step and isinstance(event, Thinking):
                yield after, "thinking", event.text
            elif after >= self._since_step and isinstance(event, Output):
                yield after, "output", self._decoder.decode(event.data)


class Streams:
    """Polls the feeds only while a run is live, so an idle server does nothing."""

    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        self._began = time.time()
        self._open: dict[str, _Stream] = {}
        self._finished: dict[str, Stamp] = {}
        self._reading = asyncio.Lock()
        self._any_live = asyncio.Event()

    async def follow(self, log: Log, run: Summary) -> None:
        """Send what the run has streamed. This comes before the news that it has moved on."""
        from shepherd_ls.runtime.trace.feed import feed_folder

        written = stamp(feed_folder(log.store) / run.id)
        recent = written and written[2] >= self._began * 1e9
        if run.id not in self._open:
            if not (run.active or (recent and written != self._finished.get(run.id))):
                return
            # The steps from before this server have all that was streamed for them.
            joined_late = run.created < self._began and run.id not in self._finished and run.active
            self._open[run.id] = _Stream(log, run.head or 0 if joined_late else -1)
            if written and written == self._finished.get(run.id):  # A resume will replace it.
                await off_loop(self._open[run.id].read)
        await self._flush(run.id)
        if run.active:
            self._any_live.set()
        else:
            async with self._reading:
                self._open.pop(run.id).feed.close()
            self._finished[run.id] = written

    def forget_all_but(self, runs: set[str]) -> None:
        """Their folder was closed, or they were deleted."""
        for run in self._open.keys() - runs:
            del self._open[run]

    async def keep_sending(self) -> None:
        while await self._any_live.wait():
            await asyncio.sleep(_INTERVAL)
            for run in list(self._open):
                await self._flush(run)
            if not self._open:
                self._any_live.clear()

    async def _flush(self, run: str) -> None:
        async with self._reading:
            if (stream := self._open.get(run)) and stream.feed.is_behind:
                for params in await off_loop(stream.read):
                    self._send(params)
