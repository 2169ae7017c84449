"""One request to the model, as the user sees it: its words, its retries and its silences.

The provider works in a thread of its own, so that a stop need not wait for it. Only the driver's
thread may add steps, so retries are queued for it.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.pending import Pending
from shepherd_ls.runtime.driver.silence import Silence
from shepherd_ls.runtime.errors import ModelError, Rewound, ShepherdError
from shepherd_ls.runtime.providers.provider import Provider, Reply, Request, Setback, Stream
from shepherd_ls.runtime.trace.events import Text, Thinking
from shepherd_ls.runtime.trace.payloads import Retry


class Exchange:
    """Making one sends the request."""

    def __init__(
        self,
        driver: Driver,
        provider: Provider,
        request: Request,
        activity: str,
        aloud: bool = False,
        on_start: Callable[[], None] = lambda: None,
    ) -> None:
        self._driver = driver
        self._aloud = aloud
        self._silence = Silence(driver, activity)
        self._retries: deque[Retry] = deque()
        self._until = 0.0
        self._stream = Stream(
            on_start=on_start,
            on_text=lambda text: self._pass_on(Text(text)),
            on_thinking=lambda text: self._pass_on(Thinking(text)),
            on_progress=self._silence.heard,
            on_setback=self._queue,
            on_retry=self._explain,
        )
        driver.mailbox.retry.clear()
        self._pending = Pending(lambda: _complete(provider, request, self._stream))

    def reply(self) -> Reply | None:
        try:
            return self._pending.result(self._meanwhile)
        finally:
            self._stream.cancel.set()
            self._record_retries()

    def end_with_run(self) -> None:
        """For a request whose reply may never be asked for."""

        def hang_up() -> None:
            self._driver.ended.wait()
            self._stream.cancel.set()

        threading.Thread(target=hang_up, daemon=True).start()

    def _meanwhile(self) -> None:
        self._record_retries()
        self._driver.mailbox.heed()
        if self._driver.mailbox.retry.is_set():
            self._driver.append(Retry("you asked to try again", time.time()))
            raise Rewound
        self._silence.check()

    def _record_retries(self) -> None:
        while self._retries:
            self._driver.append(self._retries[0])
            self._retries.popleft()

    def _pass_on(self, piece: Text | Thinking) -> None:
        self._silence.heard()
        # What is streamed belongs after the retry that came before it.
        while self._retries and self._aloud and not self._stream.cancel.wait(0.005):
            pass
        if self._aloud and not self._stream.cancel.is_set():
            self._driver.tell(piece)

    def _queue(self, setback: Setback) -> None:
        self._until = time.time() + setback.pause
        self._retries.append(Retry(setback.cause, self._until, setback.throttled))

    def _explain(self, why: str) -> None:
        self._silence.excuse(why[:1].upper() + why[1:], max(self._until - time.time(), 0))


def _complete(provider: Provider, request: Request, stream: Stream) -> Reply | None:
    try:
        return provider.complete(request, stream)
    except ShepherdError:
        raise
    except Exception as error:
        raise ModelError(f"The provider failed: {error!r}. Resume to try again.") from error
