"""Who takes part in a run. These are live objects, so the store keeps only how to find them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.providers.provider import Provider
from shepherd_ls.runtime.supervision.verdicts import Supervisor
from shepherd_ls.runtime.trace.events import Listener


@dataclass(frozen=True)
class Crew:
    provider: Provider | None = None
    supervisors: tuple[Supervisor, ...] = ()
    listener: Listener | None = None
    attended: bool = False
    """Whether someone is there to answer when an irreversible effect waits."""


def supervisors(given: Supervisor | Sequence[Supervisor] | None) -> tuple[Supervisor, ...]:
    found = () if given is None else tuple(given) if isinstance(given, Sequence) else (given,)
    if not all(map(callable, found)):
        raise UsageError("A supervisor is a function of a run and a step. Pass one, or a list.")
    return found
