"""Anthropic's Messages API, as the gateway reads and rewrites it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from shepherd_ls.runtime.gateway.wire import (
    Answer,
    Call,
    Edits,
    Json,
    Piece,
    Returned,
    Said,
    counts,
    reminder,
    text_of,
    typed,
)

_GROWING = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
_PARTIAL = "partial_json"
_OUT_OF_ROOM = ("max_tokens", "model_context_window_exceeded")


class Messages:
    def take(self, answer: Answer, event: Json) -> bool:
        match event["type"]:
            case "message_start":
                answer.frame = dict(event["message"])
            case "content_block_start":
                answer.items.append(dict(event["content_block"]))
                answer.is_holding |= answer.items[-1]["type"] == "tool_use"
                answer.passed += not answer.is_holding
            case "content_block_delta":
                block, delta = answer.items[event["index"]], event["delta"]
                if key := _PARTIAL if _PARTIAL in delta else _GROWING.get(delta["type"]):
                    block[key] = (block.get(key) or "") + delta[key]
            case "message_delta":
                for block in answer.items:  # A block that is cut off may never be stopped.
                    if text := block.pop(_PARTIAL, ""):
                        block["input"] = None  # It stays so if the output limit cut it off.
                        with suppress(ValueError):
                            block["input"] = json.loads(text)
                given = {k: n for k, n in (event.get("usage") or {}).items() if n is not None}
                answer.frame |= {**event["delta"], "usage": _usage(answer) | given}
                answer.is_holding = True
            case "message_stop":
                answer.is_whole = True
            case "ping":
                return True
        return not answer.is_holding

    def whole(self, body: Json) -> Answer:
        return Answer(body, list(body["content"]), is_whole=True)

    def usage(self, answer: Answer) -> dict[str, int]:
        usage = _usage(answer)
        return counts(
            input=usage.get("input_tokens"),
            output=usage.get("output_tokens"),
            cache_read=usage.get("cache_read_input_tokens"),
            cache_write=usage.get("cache_creation_input_tokens"),
        )

    def said(self, event: Json) -> Said | None:
        delta = event.get("delta") or {}
        if "thinking" in delta:
            return Said(delta["thinking"], True)
        return Said(delta["text"]) if "text" in delta else None

    def call(self, item: Json) -> Call | None:
        if item["type"] != "tool_use":
            return None
        given = item["input"]
        return Call(item["id"], item["name"], given if isinstance(given, dict) else {})

    def blocks(self, answer: Answer) -> list[Json]:
        kinds = ((item["type"], item) for item in answer.items)
        return [{"type": k, k: item[k]} for k, item in kinds if k in ("text", "thinking")]

    def stop_reason(self, answer: Answer) -> str:
        return str(answer.frame.get("stop_reason") or "end_turn")

    def events(self, piece: Piece) -> Iterator[Json]:
        message = self.body(piece)
        if piece.number:
            opening: Json = message | {"content": [], "stop_reason": None}
            yield {"type": "message_start", "message": opening}
        for index, block in enumerate(piece.items, 0 if piece.number else piece.answer.passed):
            start, deltas = _in_deltas(block)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ends: list[Json] = [{"type": "message_delta", "delta": {"stop_sequence": None}}]
        if piece.is_last:  # The service's own has more, such as the details of a refusal.
            ends += (each for each in piece.answer.held if each["type"] == "message_delta")
        delta = ends[-1]["delta"] | {"stop_reason": message.get("stop_reason")}
        yield ends[-1] | {"delta": delta, "usage": message["usage"]}
        yield {"type": "message_stop"}

    def body(self, piece: Piece) -> Json:
        frame = piece.answer.frame
        key = f"{frame.get('id')}_{piece.number}" if piece.number else frame.get("id")
        body = frame | {"id": key, "content": list(piece.items), "usage": _usage(piece.answer)}
        if piece.is_last:
            return body
        if body.get("stop_reason") in _OUT_OF_ROOM:  # Only the last call can have been cut off.
            body["stop_reason"] = "tool_use"
        # A full count could make the agent compact its conversation between two pieces.
        return body | {"usage": _NEXT_TO_NOTHING}

    def results(self, request: Json) -> dict[str, Returned]:
        return {
            block["tool_use_id"]: Returned(text_of(block.get("content")), block.get("is_error", 0))
            for message in request["messages"]
            for block in _blocks(message, "tool_result")
        }

    def prompt(self, request: Json) -> str:
        last = [each for each in request["messages"] if each["role"] != "system"][-1]
        return "" if _blocks(last, "tool_result") else typed(last)

    def edit(self, request: Json, edits: Edits) -> None:
        edited = []
        for message in _rejoined(request["messages"], edits.joined):
            edited.append(message)
            for block in _blocks(message, "tool_use"):
                if denial := edits.denied.get(block["id"]):
                    block.update(name=denial.name, input=denial.input)
            for block in _blocks(message, "tool_result"):
                if denial := edits.denied.get(block["tool_use_id"]):
                    block.update(content=denial.text, is_error=True)
                for note in edits.notes.get(block["tool_use_id"], ()):
                    edited.append(_said(note))
        if edits.earlier:
            edited.insert(1, _said(reminder(edits.earlier)))
        request["messages"] = edited


_NEXT_TO_NOTHING = {
    "input_tokens": 1,
    "output_tokens": 1,
    "cache_read_input_tokens": 1,
    "cache_creation_input_tokens": 1,
}
"""Claude Code takes a zero for a count that was left out."""


def _usage(answer: Answer) -> Json:
    return answer.frame.get("usage") or {}


def _said(text: str) -> Json:
    return {"role": "user", "content": [{"type": "text", "text": text}]}


def _blocks(message: Json, kind: str) -> list[Json]:
    content = message["content"]
    return [block for block in content if block["type"] == kind] if type(content) is list else []


def _in_deltas(block: Json) -> tuple[Json, list[Json]]:
    if "input" in block:
        delta = {"type": "input_json_delta", _PARTIAL: json.dumps(block["input"] or {})}
        return block | {"input": {}}, [delta]
    growing = {kind: key for kind, key in _GROWING.items() if key in block}
    deltas = [{"type": kind, key: block[key]} for kind, key in growing.items()]
    return block | dict.fromkeys(growing.values(), ""), deltas


def _rejoined(messages: list[Json], joined: set[str]) -> list[Json]:
    """Put a turn's calls back into one message, and their results into the next."""
    found: list[Json] = []
    turn: Json | None = None
    results: Json | None = None
    for message in messages:
        calls, returned = _blocks(message, "tool_use"), _blocks(message, "tool_result")
        if turn and results and calls and calls[0]["id"] in joined:
            turn["content"] += message["content"]
            continue
        if message["role"] == "assistant":
            turn, results = message if calls else None, None
        elif results and returned:
            at = len(_blocks(results, "tool_result"))
            results["content"][at:at] = returned
            results["content"] += (b for b in message["content"] if b["type"] != "tool_result")
            continue
        elif returned:
            results = message
        found.append(message)
    return found
