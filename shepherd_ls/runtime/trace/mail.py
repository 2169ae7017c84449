"""Requests that any process may leave for the owner of a run."""

from __future__ import annotations

import typing
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from shepherd_ls.runtime.trace.details import Json


@dataclass(frozen=True)
class Start:
    """The first step, until it is recorded. With it, a run that ends in its snapshot can resume."""

    kind: ClassVar[str] = "start"
    payload: Json


@dataclass(frozen=True)
class Stop:
    kind: ClassVar[str] = "stop"


@dataclass(frozen=True)
class Revert:
    kind: ClassVar[str] = "revert"
    step: int
    reason: str


@dataclass(frozen=True)
class Note:
    kind: ClassVar[str] = "note"
    text: str
    images: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Approve:
    kind: ClassVar[str] = "approve"
    key: str


@dataclass(frozen=True)
class Deny:
    kind: ClassVar[str] = "deny"
    key: str
    reason: str


@dataclass(frozen=True)
class Answer:
    kind: ClassVar[str] = "answer"
    key: str
    text: str


@dataclass(frozen=True)
class Retry:
    """Give up the request that the model is not answering, and send it again."""

    kind: ClassVar[str] = "retry"


@dataclass(frozen=True)
class Allow:
    """The run's details name one more host."""

    kind: ClassVar[str] = "allow"


Reply = Approve | Deny | Answer
Request = Start | Stop | Revert | Note | Reply | Retry | Allow
KINDS: dict[str, type[Request]] = {kind.kind: kind for kind in typing.get_args(Request)}


class Letter(NamedTuple):
    number: int
    request: Request
