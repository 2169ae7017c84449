"""Reading the client's messages, so that every request gets an answer.

pygls's own loop believes any `Content-Length`, and drops a request that it cannot parse without a
reply, which leaves the editor waiting for ever. This one hands pygls only what it can take.
"""

from __future__ import annotations

import asyncio
import json
import logging
import re
from contextlib import suppress
from io import BufferedReader
from typing import Any, NamedTuple

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from shepherd_ls.runtime.nesting import TOO_DEEP, is_too_deep

LARGEST = 128 << 20
_LINE = 1 << 16
_ENDS = 256
_LENGTH = re.compile(rb"content-length: *([0-9]+) *\r?\n", re.IGNORECASE)
_ID = rb'"id"\s*:\s*(-?[0-9]{1,18}(?=\s*[,}])|"[\w.:-]*")'
_PLAIN = rb'"\w+"\s*:\s*"[^"\\]*"'
_ID_AT_AN_END = re.compile(
    rb"\A\s*\{\s*(?:%b\s*,\s*)*%b|%b(?:\s*,\s*%b)*\s*\}\s*\Z" % (_PLAIN, _ID, _ID, _PLAIN)
)
_Codes = types.ErrorCodes
_logger = logging.getLogger("shepherd_ls")


class TooLarge(NamedTuple):
    id: int | str | None


class Frames:
    def __init__(self, stream: BufferedReader) -> None:
        self._stream = stream
        self._surplus = 0
        """What may still come of a message that is too large. Its length may be a lie."""
        self._is_answered = False

    def read(self) -> bytes | TooLarge | None:
        """The next message's body, or None once the client has gone."""
        length, seen = None, b""
        while line := self._stream.readline(min(self._surplus or _LINE, _LINE)):
            seen = (b"" if seen.endswith(b"\n") else seen[-_ENDS:]) + line
            # No JSON holds a header and its line end, so one is known wherever it turns up.
            if line.endswith(b"\n") and (found := _LENGTH.search(seen)):
                length, self._surplus = int(found[1].lstrip(b"0")[:19] or 0), 0
            elif self._surplus:
                self._surplus -= len(line)
                if not (self._surplus or self._is_answered) and (key := _id_in(seen)) is not None:
                    return TooLarge(key)
            elif length is not None and not line.strip():
                if length > LARGEST:
                    key = _id_in(self._stream.peek()[:_ENDS])
                    self._surplus, self._is_answered = length, key is not None
                    return TooLarge(key)
                body = self._stream.read(length)
                return body if len(body) == length else None
        return None


class Inbox:
    def __init__(self, server: LanguageServer) -> None:
        self._server = server
        self._protocol = server.protocol
        self._is_shut_down = False

    async def listen(self, stream: BufferedReader) -> None:
        loop, frames, pool = asyncio.get_running_loop(), Frames(stream), self._server.thread_pool
        while (frame := await loop.run_in_executor(pool, frames.read)) is not None:
            if isinstance(frame, TooLarge):
                words = f"A message may have {LARGEST >> 20} MiB, so a larger one was dropped."
                self._refuse(frame.id, _Codes.InvalidRequest, words)
            else:
                self._take(frame)

    def _take(self, body: bytes) -> None:
        try:
            raw = json.loads(body)
        except RecursionError:
            self._refuse(_id_in(body), _Codes.InvalidRequest, f"The message {TOO_DEEP}.")
        except ValueError as error:
            cause = str(error).partition(";")[0]
            self._refuse(_id_in(body), _Codes.ParseError, f"The message is not JSON: {cause}.")
        else:
            self._check(raw if isinstance(raw, dict) else {})

    def _check(self, raw: dict[str, Any]) -> None:
        key, method = raw.get("id"), raw.get("method")
        key = key if isinstance(key, int | str) else None
        is_reply = method is None and key is not None and bool(raw.keys() & {"result", "error"})
        has_id = key is not None or "id" not in raw
        if raw.get("jsonrpc") != "2.0" or not has_id or not (isinstance(method, str) or is_reply):
            if "error" not in raw:  # Answering a complaint with a complaint might never end.
                self._refuse(key, _Codes.InvalidRequest, "The message is not JSON-RPC 2.0.")
        elif is_too_deep(raw) and not is_reply:
            self._refuse(key, _Codes.InvalidRequest, f"The message {TOO_DEEP}.")
        elif self._is_shut_down and key is not None and not is_reply:
            self._refuse(key, _Codes.InvalidRequest, "The server has been shut down.")
        else:
            self._is_shut_down |= method == types.SHUTDOWN
            self._hand_on(raw, key, is_reply=is_reply)

    def _hand_on(self, raw: dict[str, Any], key: int | str | None, *, is_reply: bool) -> None:
        try:
            message = self._protocol.structure_message(raw)
        except JsonRpcException as error:
            if not is_reply:
                words = f"The parameters of {raw['method']:.80} are not valid: {_fault(error)}."
                self._refuse(key, _Codes.InvalidParams, words)
                return
            failure = types.ResponseError(_Codes.InternalError, "The editor's reply is malformed.")
            message = types.ResponseErrorMessage(key, failure)
        try:
            self._protocol.handle_message(message)
        except Exception:
            _logger.exception("A message could not be handled")

    def _refuse(self, key: int | str | None, code: int, words: str) -> None:
        """A notification has nobody waiting for it, so the user is told."""
        if key is None:
            shown = types.ShowMessageParams(types.MessageType.Error, f"shepherd-ls: {words}")
            self._server.window_show_message(shown)
        else:
            self._protocol._send_response(key, error=types.ResponseError(code, words))


def _id_in(body: bytes) -> int | str | None:
    """The id of a message that cannot be parsed. It stands before the parameters or after them."""
    found = _ID_AT_AN_END.search(body[:_ENDS] + body[_ENDS:][-_ENDS:])
    with suppress(ValueError):
        if found:
            key: int | str = json.loads(found[1] or found[2])
            return key
    return None


def _fault(error: BaseException) -> str:
    """The innermost of the errors that cattrs gathers."""
    error = error.__cause__ or error
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.200}".rstrip(".")
