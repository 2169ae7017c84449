"""Plain JSON in, plain JSON out, and errors that are one line."""

from __future__ import annotations

import asyncio
import io
import json
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, BinaryIO, ParamSpec, TypeVar

from cattrs import Converter
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import (
    JsonRPCNotification,
    JsonRPCRequestMessage,
    JsonRPCResponseMessage,
    default_converter,
)

from shepherd_ls.runtime.errors import ShepherdError

Json = dict[str, Any]
P = ParamSpec("P")
T = TypeVar("T")

_GOODBYE_SECONDS = 2


class Refusal(JsonRpcException):
    CODE = types.LSPErrorCodes.RequestFailed.value


class Curable(ShepherdError):
    """A refusal that comes with what the client needs to offer its cure."""

    def __init__(self, message: str, data: Json) -> None:
        super().__init__(message)
        self.data = data


class Outbox(io.RawIOBase):
    """Frames and writes messages in a thread of its own. A client that is busy writing to us is
    not reading, and if the event loop waited for it, each would wait for the other."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._drain, name="outbox", daemon=True)
        self._thread.start()

    def write(self, data: Any) -> int:
        self._queue.put(data)
        return len(data)

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(_GOODBYE_SECONDS)

    def _drain(self) -> None:
        with suppress(OSError), self._stream:  # The reader finds out that the client has gone.
            while (data := self._queue.get()) is not None:
                body = _strict(data)
                self._stream.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
                self._stream.flush()


def _strict(body: bytes) -> bytes:
    """Python reads a model's `1e999` as infinity and writes that in a way that no editor parses."""
    if b"NaN" in body or b"Infinity" in body:
        return json.dumps(json.loads(body, parse_constant=lambda _: None)).encode()
    return body


def converter() -> Converter:
    """pygls's own turns custom params into named tuples, which loses keys such as `from`."""
    made: Converter = default_converter()  # type: ignore[no-untyped-call]
    made.register_structure_hook(
        JsonRPCRequestMessage,
        lambda raw, kind: kind(raw["id"], raw["method"], raw["jsonrpc"], raw.get("params")),
    )
    made.register_structure_hook(
        JsonRPCNotification,
        lambda raw, kind: kind(raw["method"], raw["jsonrpc"], raw.get("params")),
    )
    # A result is handed to `json` as it is: cattrs would first copy it, value by value.
    made.register_unstructure_hook(
        JsonRPCResponseMessage,
        lambda sent: {"jsonrpc": sent.jsonrpc, "id": sent.id, "result": sent.result},
    )
    for kind in (JsonRPCNotification, types.PublishDiagnosticsNotification):
        made.register_unstructure_hook(
            kind,
            lambda sent: {"jsonrpc": sent.jsonrpc, "method": sent.method, "params": sent.params},
        )
    return made


async def answer(work: Awaitable[T]) -> T:
    """The result of a request, or the error that its client should show."""
    try:
        return await work
    except ShepherdError as error:
        raise Refusal(str(error), data=error.data if isinstance(error, Curable) else None) from None
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise Refusal(f"{where}{error.strerror or error}.") from None


def is_worth_logging(record: logging.LogRecord) -> bool:
    """A refusal is an answer and a late cancellation is routine: neither is a fault."""
    if record.exc_info and isinstance(record.exc_info[1], Refusal):
        return False
    # The inbox answers a message that pygls cannot structure.
    return record.levelno >= logging.ERROR and record.funcName != "structure_message"


def off_loop(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
    """Run in a thread of its own. In a pool, long calls would starve requests and delay exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(call(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(future)
