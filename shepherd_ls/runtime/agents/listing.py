"""Every agent with its state and what it can do, for the command line and the editors' pickers."""

from __future__ import annotations

from dataclasses import dataclass

from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.agents.agent import PROFILES, Agent, names
from shepherd_ls.runtime.providers.credentials import SET_UP, is_set_up
from shepherd_ls.runtime.settings import Settings


@dataclass(frozen=True)
class AgentInfo:
    name: str
    title: str
    version: str | None
    installed: bool
    ready: bool
    state: str
    """How it reaches a model; or why it cannot run, with the cure."""
    can: list[str]
    cannot: list[str]


def list_agents(settings: Settings) -> list[AgentInfo]:
    others = (Agent(name, settings) for name in names(settings) if name != BUILTIN)
    return [_builtin(settings), *map(_external, others)]


def offered(settings: Settings) -> str:
    """The agent of the settings; or, if that is ours and has no model, one that is ready."""
    if settings.agent != BUILTIN or is_set_up(settings):
        return settings.agent
    return next((each.name for each in list_agents(settings) if each.ready), BUILTIN)


def _builtin(settings: Settings) -> AgentInfo:
    ready = is_set_up(settings)
    state = f"No model is set up: {SET_UP[settings.provider]}."
    return AgentInfo(
        BUILTIN,
        "Built-in agent",
        None,
        True,
        ready,
        f"{settings.model}, on {settings.provider}." if ready else state,
        ["fork", "deny calls", "take notes", "keep max_cost", "replay"],
        ["open in a terminal"],
    )


def _external(agent: Agent) -> AgentInfo:
    is_known = agent.name in PROFILES
    abilities = {
        "fork": True,
        "deny calls": agent.profile.asks_first or not agent.login,
        "take notes": True,
        "keep max_cost": bool(agent.apis) or (is_known and not agent.login),
        "replay": False,
        "open in a terminal": is_known or bool(agent.own.terminal),
    }
    if agent.login:
        state = "Signed in by itself."
    elif agent.apis:
        state = f"Through the gateway, to {' and '.join(agent.apis)}."
    else:
        state = "It finds its own way to a model."
    return AgentInfo(
        agent.name,
        agent.title,
        None if agent.own.command else agent.profile.version or None,
        agent.is_installed,
        agent.problem is None,
        agent.problem or state,
        [name for name, able in abilities.items() if able],
        [name for name, able in abilities.items() if not able],
    )
