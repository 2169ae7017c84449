"""What the driver asks of whatever takes a run's turns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from shepherd_ls.runtime.driver.driver import Driver

if TYPE_CHECKING:
    from shepherd_ls.runtime.agents.agent import Agent


@dataclass(frozen=True)
class Abilities:
    """Asking a worker for what it cannot do is refused before anything runs."""

    denies_calls: bool
    """A supervisor sees each call before it runs, and can keep it from running."""
    takes_notes: bool
    forks_conversation: bool
    """The trace holds a conversation, so a fork or a resume goes on in the middle of it."""
    agent: Agent | None = None
    """The external agent that it runs, which its jail has to make room for."""


class Worker(Protocol):
    @property
    def abilities(self) -> Abilities: ...

    @property
    def model(self) -> str | None:
        """The model whose turns it takes, if there is one."""

    def work(self, driver: Driver) -> Any:
        """Go on from the run's head to the end, and give the result as JSON."""
