"""What supervisors and meta-agents may rely on. `shepherd_ls.Run` provides all of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

from shepherd_ls.runtime.supervision.verdicts import Verdict
from shepherd_ls.runtime.trace.step import Step

if TYPE_CHECKING:
    from shepherd_ls.runtime.jail.outcome import Outcome
    from shepherd_ls.runtime.providers.provider import Provider
    from shepherd_ls.runtime.review.proposal import Proposal
    from shepherd_ls.runtime.trace.details import Status


class Models(Protocol):
    def provider(self, model: str | None = None) -> Provider: ...
    def provider_beside(self, run: str) -> Provider: ...


class SupervisedRun(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def status(self) -> Status: ...
    @property
    def head(self) -> int | None: ...
    @property
    def parent(self) -> str | None: ...
    @property
    def result(self) -> Any: ...
    @property
    def error(self) -> str | None: ...
    @property
    def trace(self) -> list[Step]: ...
    @property
    def proposal(self) -> Proposal: ...
    @property
    def workspace(self) -> Models: ...

    def diff(self, step: int | None = None) -> bytes: ...

    def try_(
        self, argv: Sequence[str], *, step: int | None = None, stdin: bytes = b""
    ) -> Outcome: ...

    def fork(
        self,
        step: int,
        prompt: str | None = None,
        *,
        provider: Provider | None = None,
        agent: str | None = None,
        supervisor: Supervisor | None = None,
        serves: Self | None = None,
        wait: bool = True,
    ) -> Self: ...

    def wait(self) -> Self: ...
    def stop(self) -> Self: ...
    def note(self, text: str) -> Self: ...
    def revert(self, step: int) -> Self: ...
    def merge(self, other: Self) -> Self: ...
    def rank(self, attempts: Sequence[Mapping[str, Any]]) -> None: ...


# The run is `Any` here so that a user's function may ask for the whole of `shepherd_ls.Run`.
Supervisor = Callable[[Any, Step], Verdict | None]
MetaAgent = Callable[[Any], object]
"""Takes the agent's place in a run: it forks attempts and merges what it keeps."""
