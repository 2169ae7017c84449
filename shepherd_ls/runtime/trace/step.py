"""A step, as users and supervisors see it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

from shepherd_ls.runtime.trace.payloads import FollowUp, Json, Payload, Start, encode
from shepherd_ls.runtime.trace.usage import usage_of
from shepherd_ls.runtime.trace.wording import Headline, headline

INTERNAL = {
    "start": ("system", "tools", "call", "situation", "guides", "images", "shows_thinking"),
    "model": ("content", "cost", "agent", "session"),
    "compact": ("cost",),
    "tool_request": ("subject",),
    "tool": ("news", "guides", "images", "session", "subject"),
    "note": ("images",),
    "follow_up": ("images", "call"),
    "accept": ("details",),
}
"""The fields of each kind that its JSON leaves out."""


class State(NamedTuple):
    """Store keys of what a fork gets back. The proposal is `snapshot` less `base`."""

    base: str
    snapshot: str
    live: str


@dataclass(frozen=True)
class Step:
    n: int
    id: str
    run: str
    """The run that made it, which for an inherited step is an ancestor."""
    parent: int | None
    time: float
    payload: Payload
    state: State
    active: bool = True

    @property
    def kind(self) -> str:
        return self.payload.kind

    @property
    def files(self) -> list[str]:
        return list(getattr(self.payload, "files", ()))

    @property
    def tool(self) -> str | None:
        return getattr(self.payload, "tool", None)

    @property
    def input(self) -> Json | None:
        return getattr(self.payload, "input", None)

    @property
    def output(self) -> str | None:
        return getattr(self.payload, "output", None)

    @property
    def exit_code(self) -> int | None:
        return getattr(self.payload, "exit_code", None)

    @property
    def text(self) -> str | None:
        return getattr(self.payload, "text", None)

    def to_json(self) -> Json:
        internal = INTERNAL.get(self.kind, ())
        shown = {k: v for k, v in encode(self.payload).items() if k not in internal}
        if shown.get("usage"):
            shown["usage"] = usage_of([self.payload])
        common = Shown(
            n=self.n,
            id=self.id,
            run=self.run,
            parent=self.parent,
            time=self.time,
            active=self.active,
            files=self.files,
            headline=headline(self.payload).brief(),
        )
        return {
            "n": self.n,
            "id": self.id,
            "kind": self.kind,
            **shown,
            **common,
            "headline": vars(common["headline"]),
        }


def call_of(chain: Sequence[Step]) -> Json | None:
    """The call of the task that a run is under at the end of a chain."""
    spoken = (step.payload for step in reversed(chain))
    return next((it.call for it in spoken if isinstance(it, Start | FollowUp) and it.call), None)


class Shown(TypedDict):
    """What the JSON of every step has, beside the fields of its kind."""

    n: int
    id: str
    run: str
    """The run that made it, which for an inherited step is an ancestor."""
    parent: int | None
    time: float
    active: bool
    files: list[str]
    headline: Headline
