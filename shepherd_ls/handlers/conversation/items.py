"""The shapes of a conversation. docs/conversation-protocol.md says what each field holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from shepherd_ls.runtime.trace.wording import Tone

Kind = Literal[
    "prompt",
    "note",
    "text",
    "thinking",
    "tool",
    "question",
    "approval",
    "host",
    "trust",
    "trouble",
    "revert",
    "notice",
    "attempt",
    "status",
    "end",
]
Mode = Literal["note", "answer", "follow_up", "none"]


@dataclass(frozen=True)
class Action:
    title: str
    command: str
    argument: dict[str, Any]
    field: str | None = None
    """The key of `argument` for words that the user may add."""
    primary: bool = False


@dataclass
class Item:
    id: str
    kind: Kind
    title: str = ""
    text: str = ""
    detail: str = ""
    """To be shown on request, in a fixed font."""
    tone: Tone = "plain"
    n: int | None = None
    """Its own step."""
    step: int | None = None
    """The step to fork or revert to."""
    time: float = 0.0
    state: Literal["", "running", "waiting", "queued"] = ""
    outcome: str = ""
    files: list[str] = field(default_factory=list)
    images: int = 0
    until: float | None = None
    """When the next try is due."""
    seconds: float | None = None
    """How long a call took."""
    tokens: str = ""
    """What the turn of a message took and cost, in words."""
    editable: bool = False
    actions: list[Action] = field(default_factory=list)


@dataclass(frozen=True)
class Conversation:
    run: str
    cursor: int
    """What to pass as `since` next time."""
    reset: bool
    settled: int
    """Streamed pieces whose `after` is less than this are in the items."""
    items: list[Item]
    tail: list[Item]
    mode: Mode
    placeholder: str
    elapsed: float
    task: str

    def plain(self) -> dict[str, Any]:
        """Its JSON. `asdict` would copy every value, which shows in a long conversation."""
        lists = {"items": self.items, "tail": self.tail}
        return vars(self) | {
            name: [vars(it) | {"actions": list(map(vars, it.actions))} for it in items]
            for name, items in lists.items()
        }


def action(
    title: str, name: str, /, *, field: str | None = None, primary: bool = False, **argument: Any
) -> Action:
    return Action(title, f"shepherd.{name}", argument, field, primary)
