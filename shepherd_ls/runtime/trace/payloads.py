"""What a step can say. Each class is one kind; its fields are stored and shown as they are."""

from __future__ import annotations

import typing
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, TypedDict

from shepherd_ls.runtime.jail.network.record import Connection
from shepherd_ls.runtime.trace.details import Json as Json
from shepherd_ls.runtime.trace.details import from_json

Tier = Literal["compensable", "irreversible", "read_only"]


@dataclass(frozen=True)
class Start:
    """A run's first step: all that a later process needs to continue it."""

    kind: ClassVar[str] = "start"
    task: str
    prompt: str
    """The first message, exactly as the model gets it."""
    policy: Json = field(default_factory=dict)
    system: str = ""
    tools: list[Json] = field(default_factory=list)
    call: Json | None = None
    """The task with its arguments and code, for checking its result or running its body."""
    command: list[str] | None = None
    folder: str = "."
    """Where the command starts, relative to the workspace."""
    situation: str = ""
    """What the model is told of where it is, after the prompt."""
    guides: list[str] = field(default_factory=list)
    """The paths of the guides that `situation` quotes."""
    images: list[Json] = field(default_factory=list)
    shows_thinking: bool = False
    """The model is asked for its thinking in words. A change of that would lose the cache."""


class Session(TypedDict):
    """The step's snapshot holds an external agent's own conversation, ready to be loaded."""

    id: str
    folder: str
    """The workspace, as the agent knew it."""
    heard: int
    """The last step whose words it had been given."""
    notes: dict[str, list[str]]
    """Since the last such step: the words that the gateway puts after a call's result."""
    joined: list[str]
    """And the calls that it joins to the turn before."""


@dataclass(frozen=True)
class Model:
    kind: ClassVar[str] = "model"
    text: str
    content: list[Json]
    """The blocks as they arrived, thinking included. They go back unchanged."""
    stop_reason: str
    model: str
    usage: dict[str, int] = field(default_factory=dict)
    """Empty if no model was called, and all zero if its server counts nothing."""
    seconds: float = 0.0
    cost: float | None = None
    """In US dollars, if the price was known."""
    agent: str = ""
    """The external agent whose turn it is."""
    session: Session | None = None


@dataclass(frozen=True)
class ToolRequest:
    kind: ClassVar[str] = "tool_request"
    call: str
    tool: str
    input: Json
    subject: str = ""
    """Shown in place of an input whose paths begin with the workspace's own."""

    @property
    def summary(self) -> str:
        first = next((value for value in self.input.values() if isinstance(value, str)), "")
        return f"{self.tool} {' '.join((self.subject or first).split())}"[:100].strip()


@dataclass(frozen=True)
class Tool:
    kind: ClassVar[str] = "tool"
    call: str
    tool: str
    input: Json
    output: str
    exit_code: int
    files: list[str] = field(default_factory=list)
    seconds: float = 0.0
    refused: bool = False
    """The jail refused something: a path, a host, or the step's changes."""
    network: list[Connection] = field(default_factory=list)
    interrupted: bool = False
    """The call did not run to its end: the run was stopped, or its owner died."""
    news: str = ""
    """What the model is told after the output: the files that changed, and guides."""
    guides: list[str] = field(default_factory=list)
    """The paths of the guides that `news` quotes."""
    images: list[Json] = field(default_factory=list)
    session: Session | None = None
    subject: str = ""
    """That of its request."""


@dataclass(frozen=True)
class Note:
    """Words added to the conversation by the user or by the runtime."""

    kind: ClassVar[str] = "note"
    text: str
    author: Literal["user", "runtime"] = "user"
    files: list[str] = field(default_factory=list)
    images: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Answer:
    """The user's answer to the agent's question."""

    kind: ClassVar[str] = "answer"
    call: str
    text: str


@dataclass(frozen=True)
class Retry:
    """A request to the model came to nothing, and is sent again. The model is not told."""

    kind: ClassVar[str] = "retry"
    cause: str
    until: float
    """When the next try is due, in seconds since the epoch."""
    throttled: bool = False


@dataclass(frozen=True)
class Restore:
    """How background processes came back after a fork, a revert or a resume."""

    kind: ClassVar[str] = "restore"
    how: Literal["restarted", "restored"]
    commands: list[str]
    reason: str = ""


@dataclass(frozen=True)
class FollowUp:
    """The run moved onto today's workspace and got a new prompt."""

    kind: ClassVar[str] = "follow_up"
    prompt: str
    text: str
    """The prompt with news of the review, as the model gets it."""
    discarded: list[str] = field(default_factory=list)
    """Fingerprints of discarded hunks that stay discarded if the agent makes them again."""
    images: list[Json] = field(default_factory=list)
    call: Json | None = None
    """The task that the run goes on under, if it changes here."""


@dataclass(frozen=True)
class Compact:
    """From here on, the conversation is the first message and this summary."""

    kind: ClassVar[str] = "compact"
    text: str
    usage: dict[str, int] = field(default_factory=dict)
    cost: float | None = None
    reason: str = ""
    """Why an external agent could not go on with its own conversation."""


@dataclass(frozen=True)
class Verdict:
    kind: ClassVar[str] = "verdict"
    verdict: Literal["deny", "approve", "inject", "revert", "stop"]
    reason: str
    on: int
    call: str | None = None
    """The tool call that was denied."""


@dataclass(frozen=True)
class Effect:
    """One event in the life of an effect; `key` ties them together."""

    kind: ClassVar[str] = "effect"
    key: str
    effect: str
    input: Json
    tier: Tier
    state: Literal[
        "waiting",
        "denied",
        "firing",
        "fired",
        "failed",
        "cut_short",
        "undoing",
        "undone",
        "undo_failed",
    ]
    result: Any = None
    reason: str = ""
    call: str | None = None
    """The tool call that asked for it."""


@dataclass(frozen=True)
class Revert:
    """Its parent is step `to`, which leaves the steps between them inactive."""

    kind: ClassVar[str] = "revert"
    to: int
    reason: str = ""
    warnings: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    """The user's files that still hold accepted hunks of the steps left behind."""


@dataclass(frozen=True)
class Accept:
    kind: ClassVar[str] = "accept"
    hunks: list[str]
    files: list[str]
    details: Json = field(default_factory=dict)
    """What an undo needs beyond the hunks themselves."""


@dataclass(frozen=True)
class Discard:
    kind: ClassVar[str] = "discard"
    hunks: list[str]
    files: list[str]


@dataclass(frozen=True)
class Undo:
    kind: ClassVar[str] = "undo"
    of: int
    hunks: list[str]
    files: list[str]


@dataclass(frozen=True)
class Comment:
    kind: ClassVar[str] = "comment"
    hunk: str
    path: str
    text: str
    index: int | None = None
    """Which of the hunk's comments it replaces. With no text, it removes that one."""


@dataclass(frozen=True)
class Amend:
    """The user changed the proposed text of a file. It is in the step's snapshot."""

    kind: ClassVar[str] = "amend"
    path: str
    files: list[str]
    hunks: list[str]
    """Those that are new."""
    text: str
    """What the agent is told."""
    heirs: dict[str, str] = field(default_factory=dict)
    """For each hunk that is gone, the one in its place."""
    undoes: int | None = None


Payload = (
    Start
    | Model
    | ToolRequest
    | Tool
    | Note
    | Answer
    | Retry
    | Restore
    | FollowUp
    | Compact
    | Verdict
    | Effect
    | Revert
    | Accept
    | Discard
    | Undo
    | Comment
    | Amend
)

OUTSIDE = (Accept, Discard, Undo, Comment, Effect)
"""Kinds that happened in the world outside the jail. A revert does not make them untrue."""

_KINDS: dict[str, type[Payload]] = {kind.kind: kind for kind in typing.get_args(Payload)}


def encode(payload: Payload) -> Json:
    return {each.name: getattr(payload, each.name) for each in fields(payload)}


def decode(kind: str, values: Json) -> Payload:
    return from_json(_KINDS[kind], values)
