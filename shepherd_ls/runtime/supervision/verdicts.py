"""What a supervisor may answer to a step."""

from __future__ import annotations

from dataclasses import dataclass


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
