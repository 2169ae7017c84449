"""The `[agents.NAME]` tables of the settings."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from typing import ClassVar

BUILTIN = "builtin"


@dataclass(frozen=True)
class AgentSettings:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    command: tuple[str, ...] = ()
    """It runs in the jail, in the workspace's folder, and speaks ACP on its standard streams."""
    env: dict[str, str] = field(default_factory=dict)
    terminal: tuple[str, ...] = ()
    """What `shell --agent` runs."""


def checked_agents(agents: dict[str, AgentSettings]) -> dict[str, AgentSettings]:
    """Raises ValueError with the words that follow the setting's name."""
    for name, agent in agents.items():
        if name == BUILTIN or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII):
            raise ValueError(f"names an agent {name!r}: use another name, of letters and digits")
        words = (*agent.command, *agent.terminal, *agent.env, *agent.env.values())
        if any("\0" in word for word in words) or "" in (*agent.command[:1], *agent.terminal[:1]):
            raise ValueError(f"should give {name} a program's name, and no NUL")
        if bad := [each for each in agent.env if not each or "=" in each]:
            raise ValueError(f"should name variables in the `env` of {name}, not {bad[0]!r}")
    return {
        name: replace(agent, command=_expanded(agent.command), terminal=_expanded(agent.terminal))
        for name, agent in agents.items()
    }


def _expanded(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(os.path.expanduser(word) if word.startswith("~/") else word for word in words)
