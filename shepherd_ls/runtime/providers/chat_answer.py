"""A Chat Completions answer, put together from its chunks as the blocks that are stored.

Servers agree on little here. A call may come whole or in pieces, with no index, with no id or with
one that was used before, and with its arguments as text or as an object. The finish reason may say
`stop` after a call. Thinking has three names. Counts may be missing.
"""

from __future__ import annotations

import json
import math
import secrets
from dataclasses import dataclass

from shepherd_ls.runtime.providers import blocks
from shepherd_ls.runtime.providers.provider import Reply, Request, Stream
from shepherd_ls.runtime.providers.remote import Again
from shepherd_ls.runtime.trace.payloads import Json

_STOPS = {"length": "max_tokens", "content_filter": "refusal"}
_THINKING = ("reasoning_content", "reasoning")


@dataclass
class _Call:
    index: int | None
    id: str
    name: str = ""
    arguments: str = ""


class ChatAnswer:
    def __init__(self, request: Request, stream: Stream) -> None:
        self._stream = stream
        self._taken = {block.get("id") for block in blocks.each_block(request.messages)}
        self._started = False
        self._text = self._refusal = self._finish = ""
        self._thinking: Json = {}
        self._calls: list[_Call] = []
        self._usage: Json = {}

    def add(self, chunk: Json) -> None:
        self._stream.on_progress()
        if not self._started:
            self._started = True
            self._stream.on_start()
        self._usage = chunk.get("usage") or self._usage
        for choice in (chunk.get("choices") or [])[:1]:
            self._finish = choice.get("finish_reason") or self._finish
            self._extend(choice.get("delta") or choice.get("message") or {})

    def _extend(self, delta: Json) -> None:
        if thought := next(filter(None, map(delta.get, _THINKING)), ""):
            self._stream.on_thinking(thought)
        text = delta.get("content") or ""
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        if text:
            self._text += text
            self._stream.on_text(text)
        self._refusal += delta.get("refusal") or ""
        for name in _THINKING:
            if delta.get(name):
                self._thinking[name] = self._thinking.get(name, "") + delta[name]
        for piece in delta.get("reasoning_details") or []:
            _add_detail(self._thinking.setdefault("reasoning_details", []), piece)
        for piece in delta.get("tool_calls") or []:
            call, function = self._call_of(piece), piece.get("function") or {}
            call.name = call.name or function.get("name") or ""
            given = function.get("arguments") or ""
            call.arguments += given if isinstance(given, str) else json.dumps(given)

    def _call_of(self, piece: Json) -> _Call:
        index, key = piece.get("index"), piece.get("id") or ""
        call = next((each for each in reversed(self._calls) if each.index == index), None)
        if call and (piece.get("function") or {}).get("name"):
            # With no index or id of its own, a second call shows only by following a whole one.
            whole = call.arguments and blocks.tool_input(call.arguments) is not None
            if (key and key != call.id) or (whole and not key):
                call = None
        if call is None:
            self._calls.append(call := _Call(index, key))
        return call

    def reply(self) -> Reply:
        if not self._finish or self._finish in ("error", "abort"):
            raise Again("the answer broke off")
        content: list[Json] = []
        if self._thinking:
            thought = next(filter(None, map(self._thinking.get, _THINKING)), "")
            content.append(
                {"type": "thinking", "thinking": thought, blocks.CHAT_FIELDS: self._thinking}
            )
        if self._text:
            content.append({"type": "text", "text": self._text})
        reason = "tool_use" if self._calls else "end_turn"
        for call in self._calls:
            given = blocks.tool_input(call.arguments)
            if given is None or not call.name:
                reason = "schema_enforcement_failed"
            # Nine letters and digits are the one form of id that every server takes.
            key = call.id if call.id and call.id not in self._taken else secrets.token_hex(5)[:9]
            self._taken.add(key)
            name = call.name or "unnamed"
            content.append({"type": "tool_use", "id": key, "name": name, "input": given or {}})
        reason = "refusal" if self._refusal else _STOPS.get(self._finish, reason)
        return Reply(content, reason, _counts(self._usage), self._refusal, _cost(self._usage))


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams signed thinking in pieces, and wants it back whole."""
    last = details[-1] if details else {}
    key = next((key for key in ("text", "summary") if key in last), None)
    if key and all(last.get(name) == piece.get(name) for name in ("type", "index")):
        joined = (last[key] or "") + (piece.get(key) or "")
        last |= {name: value for name, value in piece.items() if value} | {key: joined}
    else:
        details.append(piece)


def _counts(usage: Json) -> dict[str, int]:
    """The prompt's total includes its cached part, which ours counts apart."""
    details = usage.get("prompt_tokens_details") or {}
    read = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
    written = int(details.get("cache_write_tokens") or 0)
    return {
        "input": max(int(usage.get("prompt_tokens") or 0) - read - written, 0),
        "output": int(usage.get("completion_tokens") or 0),
        "cache_read": read,
        "cache_write": written,
    }


def _cost(usage: Json) -> float | None:
    cost = usage.get("cost")
    return float(cost) if isinstance(cost, int | float) and 0 <= cost < math.inf else None
