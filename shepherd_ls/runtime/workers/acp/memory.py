"""What an external agent remembers at a step, and what it has yet to be told.

The agent keeps its own conversation, as files in the jail's home. A step whose snapshot holds those
at a point where they can be loaded carries a `Session`. Whatever was said to the agent after that
point goes into its next prompt. With nothing to load, it gets a summary of the trace.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from shepherd_ls.runtime.gateway.wire import Denial, Edits
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.workers.builtin.conversation import DENIED, told

_SUMMARY_ROOM = 40_000


class Words(NamedTuple):
    text: str
    images: Sequence[p.Json] = ()


def last_session(chain: Sequence[Step], agent: str) -> Step | None:
    """The latest step that this agent can go on from, unless another has spoken since."""
    for step in reversed(chain):
        if isinstance(turn := step.payload, p.Model) and turn.agent != agent:
            return None
        if isinstance(turn, p.Model | p.Tool) and turn.session:
            return step
    return None


def session_of(step: Step) -> p.Session:
    assert isinstance(step.payload, p.Model | p.Tool) and step.payload.session
    return step.payload.session


def has_conversation(chain: Sequence[Step]) -> bool:
    turns = [step.payload for step in chain if isinstance(step.payload, p.Model)]
    has_calls = any(step.kind == "tool" for step in chain)
    return any(has_calls or turn.stop_reason != "tool_use" for turn in turns)


def last_words(chain: Sequence[Step], since: int) -> str:
    said = (step.text for step in reversed(chain) if step.kind == "model" and step.n > since)
    return next(filter(None, said), "")


def unheard(chain: Sequence[Step], heard: int) -> list[Words]:
    return [
        Words(text, getattr(step.payload, "images", ()))
        for step in chain
        if step.n > heard and (text := told(step.payload))
    ]


def catching_up(
    chain: Sequence[Step], loaded: Step, remembered: Mapping[str, str], folder: str
) -> list[Words]:
    """What an agent lacks that has loaded this step's conversation, and remembers these calls.

    It may not have written its last result to its files by the time of the checkpoint.
    """
    words, last, was = [], loaded.payload, session_of(loaded)["folder"]
    if was != folder:
        words.append(Words(f"The project has moved from {was} to {folder}. Use the new path."))
    if isinstance(last, p.Tool):
        ended = ("completed", "failed") if last.exit_code else ("completed",)
        if last.interrupted or remembered.get(last.call) not in ended:
            words += lost_calls([loaded])
    return [*words, *lost_calls([step for step in chain if step.n > loaded.n])]


def lost_calls(steps: Sequence[Step]) -> Iterator[Words]:
    """What became of the calls in these steps, which the agent's own files do not show."""
    asked: dict[str, p.ToolRequest] = {}
    for step in steps:
        match payload := step.payload:
            case p.ToolRequest():
                asked[payload.call] = payload
            case p.Tool():
                asked.pop(payload.call, None)
                yield Words(_result(payload, 8000))
            case p.Verdict(verdict="deny", call=str(call)) if call in asked:
                yield Words(denial(asked.pop(call), payload.reason))
    for request in asked.values():
        yield Words(f"This call of yours was not run, or was taken back: {_call(request)}")


def denial(request: p.ToolRequest, reason: str) -> str:
    return f"{_call(request)}\n{DENIED}{reason}"


def summary(chain: Sequence[Step]) -> str:
    """All that the user said, and as much of the latest work as fits."""
    lines: list[str] = []
    room = _SUMMARY_ROOM
    for step in reversed(chain):
        payload = step.payload
        if text := told(payload):
            lines.append(f"You were told: {text}")
        elif room > 0 and isinstance(payload, p.Tool):
            lines.append(_result(payload, 600))
        elif room > 0 and isinstance(payload, p.Model) and payload.text:
            lines.append(f"You said: {payload.text[:4000]}")
        else:
            continue
        room -= len(lines[-1])
    head = "You have already worked on this. The files are as that work left them. In short:"
    return "\n\n".join([head, *reversed(lines)]) if lines else ""


def edits_of(chain: Sequence[Step]) -> Edits:
    edits = Edits()
    made: dict[str, p.Json] = {}
    for payload in (step.payload for step in chain):
        if isinstance(payload, p.Model):
            made = {block["id"]: block for block in payload.content if block["type"] == "tool_use"}
        if isinstance(payload, p.Verdict) and (call := made.get(payload.call or "")):
            edits.denied[call["id"]] = Denial(call["name"], call["input"], DENIED + payload.reason)
        if isinstance(payload, p.Model | p.Tool) and payload.session:
            edits.notes |= payload.session["notes"]
            edits.joined.update(payload.session["joined"])
    return edits


def _call(call: p.ToolRequest | p.Tool) -> str:
    return f"{call.tool} {json.dumps(call.input, ensure_ascii=False):.500}"


def _result(call: p.Tool, room: int) -> str:
    changed = f" It changed {', '.join(call.files[:20])}." if call.files else ""
    return f"You called {_call(call)}, with status {call.exit_code}.{changed}\n{call.output[:room]}"
