"""A provider that plays a script in place of a model. Its tools really run."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.nesting import TOO_DEEP, is_too_deep
from shepherd_ls.runtime.providers.provider import Reply, Request, Stream
from shepherd_ls.runtime.trace.payloads import Json

_SHAPE = 'Write {"tool": "bash", "input": {"command": "..."}} or {"text": "..."}.'


class Scripted:
    """One turn an entry: `text`, a `tool` with its `input`, or several under `tools`.

    A turn may also have `thinking`. The script never rewinds. A turn without a tool ends the run,
    as a model's would.
    """

    model = "scripted"

    def __init__(self, turns: Sequence[Mapping[str, Any]]) -> None:
        if not isinstance(turns, list | tuple):
            raise UsageError(f"A script is a list of turns, not {turns!r:.40}. {_SHAPE}")
        self._turns = [_checked(number, turn) for number, turn in enumerate(turns, 1)]
        self._played = 0
        self._mutex = threading.Lock()

    @property
    def remaining(self) -> list[Json]:
        return self._turns[self._played :]

    def go_on_with(self, other: Scripted) -> None:
        """Take up a script where an earlier process left it."""
        with self._mutex:
            self._turns, self._played = other.remaining, 0

    def complete(self, request: Request, stream: Stream) -> Reply | None:
        with self._mutex:
            if self._played == len(self._turns):
                return None
            turn = self._turns[self._played]
            self._played += 1
        stream.on_start()
        content: list[Json] = []
        if thought := turn.get("thinking"):
            stream.on_thinking(thought)
            content.append({"type": "thinking", "thinking": thought})
        if turn["text"]:
            stream.on_text(turn["text"])
            content.append({"type": "text", "text": turn["text"]})
        for number, call in enumerate(turn["tools"]):
            key = f"toolu_{len(request.messages)}_{number}"
            content.append(
                {"type": "tool_use", "id": key, "name": call["tool"], "input": call["input"]}
            )
        return Reply(content, "tool_use" if turn["tools"] else "end_turn")


def _checked(number: int, turn: object) -> Json:
    def bad(cause: str) -> UsageError:
        return UsageError(f"Turn {number} of the script {cause}. {_SHAPE}")

    if is_too_deep(turn):
        raise bad(TOO_DEEP)
    try:
        turn = json.loads(json.dumps(turn))
    except (TypeError, ValueError) as error:
        raise bad(f"is not JSON ({error})") from error
    if not isinstance(turn, dict) or not turn.keys() & {"text", "tool", "tools"}:
        raise bad("has neither a tool nor text")
    if unknown := turn.keys() - {"text", "thinking", "tool", "input", "tools"}:
        raise bad(f"has the unknown key {min(unknown)!r}")
    calls = [turn] if "tool" in turn else turn.get("tools", [])
    if not isinstance(turn.get("text", ""), str) or not isinstance(calls, list):
        raise bad("needs `text` to be a string and `tools` a list")
    if not isinstance(thought := turn.get("thinking", ""), str):
        raise bad("needs `thinking` to be a string")
    for call in calls:
        if not isinstance(call, dict) or not isinstance(call.get("tool"), str):
            raise bad("needs the tool's name as a string")
        if not isinstance(call.get("input", {}), dict):
            raise bad("needs `input` to be an object")
    tools = [{"tool": call["tool"], "input": call.get("input", {})} for call in calls]
    return {"text": turn.get("text", ""), "tools": tools} | (
        {"thinking": thought} if thought else {}
    )
