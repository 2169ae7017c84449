"""What the store keeps about a run as a whole, beside its steps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.settings import Service

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Json = dict[str, Any]
Status = Literal["running", "waiting", "done", "failed", "stopped", "interrupted"]
ACTIVE = ("running", "waiting")
ASK_USER = "ask_user"
"""The tool that puts a question to the user, and the `effect` of a run that waits on one."""
R = TypeVar("R", bound="DataclassInstance")


def from_json(kind: type[R], values: Mapping[str, Any]) -> R:
    """A record from its stored fields. Those that a later release added are passed over."""
    return kind(**{name: values[name] for name in values.keys() & _names(kind)})


@cache
def _names(kind: type[DataclassInstance]) -> frozenset[str]:
    return frozenset(each.name for each in fields(kind))


class Isolation(TypedDict):
    backend: str | None
    gaps: list[str]


class Waiting(TypedDict):
    """The irreversible effect that a run waits to have approved, or its question."""

    effect: str
    input: Json


class Question(Waiting):
    key: str
    """Ties an answer to this request, so that a late one cannot approve the next."""


class Score(TypedDict):
    """How one attempt did in a check."""

    run: str
    passed: bool
    exit_code: int | None
    output: str
    files: int
    lines: int


class Rank(Score):
    rank: int


@dataclass
class Details:
    task: str = ""
    title: str = ""
    spec: Json | None = None
    """The stored `RunSpec`. A run of store format 1 has `supervisors` and `script` instead."""
    model: str | None = None
    """The model that the run last used, which its spec may leave to the settings."""
    own_server: bool = False
    """Whether that model was on a server that the user had named with `base_url`."""
    service: Service | None = "anthropic"
    """The `provider` that it was on, or None for a script or a program's own."""
    server: str | None = None
    """The host of `base_url`, empty for the service's own. Store format 1 did not keep it."""
    agent: str = BUILTIN
    """Whose loop that model was in."""
    takes_notes: bool = True
    isolation: Isolation | None = None
    replay_of: str | None = None
    attempt_of: str | None = None
    attempt: int | None = None
    """Which of that run's attempts it is, from 1."""
    structured_hunks: bool = False
    """How its changes are cut. The log sets it once, since decisions name hunks by their ids."""
    allowed: list[str] = field(default_factory=list)
    """The hosts that the user has allowed it beyond its grants."""
    had_input: bool = False
    """Its command read input, which is not stored, or may have. So it cannot be run again."""

    result: Any = None
    error: str | None = None
    exit_code: int | None = None
    diverged_at: int | None = None
    ranking: list[Rank] | None = None
    warnings: list[str] = field(default_factory=list)
    waiting: Question | None = None
    meta_ended: bool = False
    """Whether its meta-agent came to an end by itself, as opposed to being cut short."""
    discarded_at: int = -1
    """The head when the whole proposal was last discarded. Effects up to there are undone."""
    script_from: int = 0
    """The step at which the stored script began to play."""

    supervisors: list[Json] | None = None
    script: list[Json] | None = None
