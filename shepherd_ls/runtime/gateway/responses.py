"""OpenAI's Responses API, as the gateway reads and rewrites it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from shepherd_ls.runtime.gateway.wire import (
    Answer,
    Call,
    Edits,
    Json,
    Piece,
    Returned,
    Said,
    openai_counts,
    reminder,
    text_of,
    typed,
)

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = tuple(f"{kind}_output" for kind in _CALLS)
_ENDS = ("response.completed", "response.incomplete")
_SAID = {
    "response.output_text.delta": False,
    "response.reasoning_summary_text.delta": True,
    "response.reasoning_text.delta": True,
}
_MORE_TO_COME = {
    "status": "completed",
    "incomplete_details": None,
    # A full count could make the agent compact its conversation between two pieces.
    "usage": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
}


class Responses:
    def take(self, answer: Answer, event: Json) -> bool:
        kind = event["type"]
        if kind in ("response.output_item.added", "response.output_item.done"):
            answer.is_holding |= event["item"]["type"] in _CALLS
        if kind == "response.output_item.done":
            answer.items.append(event["item"])
            answer.passed += not answer.is_holding
        elif kind in _ENDS:
            answer.frame = event["response"]
            answer.is_holding = answer.is_whole = True
        return not answer.is_holding

    def whole(self, body: Json) -> Answer:
        return Answer(body, list(body["output"]), is_whole=True)

    def usage(self, answer: Answer) -> dict[str, int]:
        usage = answer.frame.get("usage") or {}
        details = usage.get("input_tokens_details")
        return openai_counts(usage.get("input_tokens"), details, usage.get("output_tokens"))

    def said(self, event: Json) -> Said | None:
        return Said(event["delta"], _SAID[event["type"]]) if event["type"] in _SAID else None

    def call(self, item: Json) -> Call | None:
        if item["type"] not in _CALLS:
            return None
        text = item["arguments" if "arguments" in item else "input"]
        given = {"input": text}
        if "arguments" in item:
            with suppress(ValueError):
                given = parsed if isinstance(parsed := json.loads(text), dict) else given
        return Call(item["call_id"], item["name"], given)

    def blocks(self, answer: Answer) -> list[Json]:
        found = []
        for item in answer.items:
            if item["type"] == "message":
                found.append({"type": "text", "text": text_of(item["content"])})
            elif item["type"] == "reasoning" and item.get("summary"):
                found.append({"type": "thinking", "thinking": text_of(item["summary"])})
        return found

    def stop_reason(self, answer: Answer) -> str:
        if answer.frame.get("status") == "incomplete":
            reason = (answer.frame.get("incomplete_details") or {}).get("reason")
            return "refusal" if reason == "content_filter" else "max_tokens"
        return "tool_use" if any(map(self.call, answer.items)) else "end_turn"

    def events(self, piece: Piece) -> Iterator[Json]:
        response = self.body(piece)
        if piece.number:
            opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
            yield {"type": "response.created", "response": opening}
        passed = [] if piece.number else piece.answer.items[: piece.answer.passed]
        for index, item in enumerate(piece.items, len(passed)):
            at = {"output_index": index}
            yield {"type": "response.output_item.added", **at, "item": item}
            if item["type"] == "message":
                part = {"item_id": item.get("id"), "content_index": 0}
                text = text_of(item["content"])
                yield {"type": "response.output_text.delta", **at, **part, "delta": text}
            yield {"type": "response.output_item.done", **at, "item": item}
        end = _ENDS[response.get("status") == "incomplete"]
        yield {"type": end, "response": response | {"output": [*passed, *piece.items]}}

    def body(self, piece: Piece) -> Json:
        body = piece.answer.frame | {"output": list(piece.items)}
        return body if piece.is_last else body | _MORE_TO_COME

    def results(self, request: Json) -> dict[str, Returned]:
        return {
            item["call_id"]: Returned(text_of(item["output"]), False)
            for item in _items(request)
            if item.get("type") in _RESULTS
        }

    def prompt(self, request: Json) -> str:
        return "".join(map(typed, _items(request)[-1:]))

    def edit(self, request: Json, edits: Edits) -> None:
        edited = []
        for item in _rejoined(_items(request), edits.joined):
            edited.append(item)
            denial = edits.denied.get(item.get("call_id", ""))
            if denial and item["type"] in _CALLS:
                item["name"] = denial.name
                if "arguments" in item:
                    item["arguments"] = json.dumps(denial.input)
            elif item.get("type") in _RESULTS:
                if denial:
                    item["output"] = denial.text
                for note in edits.notes.get(item["call_id"], ()):
                    edited.append(_said(note))
        if edits.earlier:
            first = next((at for at, item in enumerate(edited) if _is_models(item)), len(edited))
            edited.insert(first, _said(reminder(edits.earlier)))
        if edited:
            request["input"] = edited


def _items(request: Json) -> list[Json]:
    return given if isinstance(given := request.get("input"), list) else []


def _said(text: str) -> Json:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}


def _is_models(item: Json) -> bool:
    return item.get("type") in (*_CALLS, "reasoning") or item.get("role") == "assistant"


def _rejoined(items: list[Json], joined: set[str]) -> list[Json]:
    """Put the pieces of a turn back side by side, before their results."""
    found: list[Json] = []
    end = 0
    for is_piece, group in groupby(items, _is_models):
        run = list(group)
        if is_piece and end and any(item.get("call_id") in joined for item in run):
            found[end:end] = run
            end += len(run)
        else:
            found += run
            end = len(found) if is_piece else end
    return found
