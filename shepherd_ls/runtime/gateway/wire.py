"""What the gateway needs to understand of a model's API, whichever one it is."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

Json = dict[str, Any]

DENIED = "denied_by_supervisor"
"""What a denied call is renamed to. No agent has it, so each reports an error and goes on."""
_CACHE_COUNTS = ("cached_tokens", "cache_write_tokens")


class Call(NamedTuple):
    id: str
    name: str
    input: Json


class Returned(NamedTuple):
    """What the model is told of a call."""

    text: str
    failed: bool


class Said(NamedTuple):
    text: str
    is_thinking: bool = False


class Denial(NamedTuple):
    name: str
    input: Json
    text: str


@dataclass
class Edits:
    """Where the model's conversation differs from the one that the agent keeps, by call."""

    denied: dict[str, Denial] = field(default_factory=dict)
    joined: set[str] = field(default_factory=set)
    """Calls that the agent got in answers of their own, and that belong to the turn before."""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """Words that follow a call's result."""
    earlier: list[str] = field(default_factory=list)
    """Notes whose calls a summary has replaced. The agent never had them, so it may lack them."""

    def __bool__(self) -> bool:
        return bool(self.denied or self.joined or self.notes)


@dataclass
class Answer:
    """A model's answer, as far as it has come."""

    frame: Json = field(default_factory=dict)
    """All but its items."""
    items: list[Json] = field(default_factory=list)
    passed: int = 0
    """How many of the items the agent has been sent. From the first call on, they are held."""
    is_holding: bool = False
    is_whole: bool = False
    held: list[Json] = field(default_factory=list)
    """The events that were held, as they came."""
    error: str = ""
    """What the service sent in place of the answer's end."""


class Piece(NamedTuple):
    """The part of an answer that the agent is given at one time. It has one call at most."""

    answer: Answer
    items: Sequence[Json]
    number: int = 0
    is_last: bool = True


class Counted(Protocol):
    """An API whose answers pass as they are."""

    def take(self, answer: Answer, event: Json) -> bool:
        """Add a streamed event. Returns whether it may go on to the agent now."""

    def whole(self, body: Json) -> Answer:
        """An answer that was not streamed."""

    def usage(self, answer: Answer) -> dict[str, int]: ...


class Wire(Counted, Protocol):
    """An API whose calls the gateway can hand out one by one."""

    def said(self, event: Json) -> Said | None: ...

    def call(self, item: Json) -> Call | None: ...

    def blocks(self, answer: Answer) -> list[Json]:
        """Its thinking and its text, in the stored form of a conversation."""

    def stop_reason(self, answer: Answer) -> str: ...

    def events(self, piece: Piece) -> Iterator[Json]:
        """The stream for a piece. That of the first goes on from what has passed."""

    def body(self, piece: Piece) -> Json: ...

    def results(self, request: Json) -> dict[str, Returned]: ...

    def prompt(self, request: Json) -> str:
        """What the user has just typed, if the request ends with that."""

    def edit(self, request: Json, edits: Edits) -> None: ...


def pieces(wire: Wire, answer: Answer) -> list[Piece]:
    """One for each call. Thinking stays with the call that it leads to, as both APIs demand."""
    rest = answer.items[answer.passed :]
    ends = [at + 1 for at, item in enumerate(rest) if wire.call(item)][:-1]
    return [
        Piece(answer, rest[start:end], number, end == len(rest))
        for number, (start, end) in enumerate(pairwise([0, *ends, len(rest)]))
    ]


def text_of(content: object) -> str:
    """Both APIs give text as a string, or as a list of parts."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = (part.get("text", part.get("refusal", f"[{part.get('type')}]")) for part in content)
    return "\n".join(filter(None, texts))


def typed(message: Json) -> str:
    """Agents put words of their own around the user's, in tags."""
    content = message.get("content") if message.get("role") == "user" else ""
    parts = content if isinstance(content, list) else [{"text": content}]
    texts = (part.get("text") or "" for part in parts)
    return "\n".join(text for text in texts if text and not re.match(r"\s*<[a-z_-]+>", text))


def reminder(notes: Sequence[str]) -> str:
    return "\n\n".join(["Earlier in this work you were told:", *notes])


def complaint(body: str) -> str:
    """The words in a server's error."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        sent = json.loads(body)
        sent = sent.get("response", sent)
        body = str(sent.get("error", sent)["message"])
    return " ".join(body.split())[:500].rstrip(".")


def openai_counts(prompt: int | None, details: Json | None, output: int | None) -> dict[str, int]:
    """The prompt's total includes what was read from the cache and what was written to it."""
    read, written = ((details or {}).get(key) or 0 for key in _CACHE_COUNTS)
    fresh = (prompt or 0) - read - written
    return counts(input=fresh, output=output, cache_read=read, cache_write=written)


def counts(**given: object) -> dict[str, int]:
    return {kind: max(n, 0) if isinstance(n, int) else 0 for kind, n in given.items()}
