"""What the driver asks of an effect, whether it is a Python function or an MCP server's tool."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

from shepherd_ls.runtime.trace.payloads import Json, Tier


class Answer(NamedTuple):
    text: str
    value: Any = None
    """What a function returned, as JSON."""
    images: tuple[Json, ...] = ()
    failed: bool = False


class Offered(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def tier(self) -> Tier: ...

    def arguments(self, given: Json) -> object:
        """Raises ValueError if the agent's input does not fit."""

    def answer(self, given: Json) -> Answer:
        """Carry out a call. It runs in a thread of its own, which may be left behind."""

    def abandon(self) -> None:
        """Nobody waits for the call any more. End it, if that can be done."""
