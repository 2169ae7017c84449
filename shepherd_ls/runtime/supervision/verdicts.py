"""What a supervisor may answer to a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shepherd_ls.runtime.trace.step import Step

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run


@dataclass(frozen=True)
class Deny:
    """Do not run this `tool_request`, or this waiting `effect`. The agent is told why."""

    reason: str


@dataclass(frozen=True)
class Approve:
    """Let a waiting irreversible `effect` fire. On any other step it means nothing."""

    reason: str = ""


@dataclass(frozen=True)
class Inject:
    """Add a note to the agent's conversation."""

    note: str


@dataclass(frozen=True)
class Revert:
    """Go back to just after `step`, and tell the agent why."""

    step: int
    reason: str = ""


@dataclass(frozen=True)
class Stop:
    """End the run. Its work so far stays as a proposal."""

    reason: str = ""


Verdict = Deny | Approve | Inject | Revert | Stop
Supervisor = Callable[["Run", Step], Verdict | None]
MetaAgent = Callable[["Run"], object]
"""Takes the agent's place in a run: it forks attempts and merges what it keeps."""
