"""Listing the agents, installing one, and its own sign-in."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from shepherd_ls.cli.invocation import Invocation
from shepherd_ls.runtime.agents.agent import PROFILES, Agent
from shepherd_ls.runtime.agents.listing import AgentInfo, list_agents
from shepherd_ls.runtime.errors import UsageError


def agents(
    ctx: typer.Context,
    action: Annotated[
        Literal["install", "login", "logout"] | None,
        typer.Argument(metavar="[install|login|logout]", help="With none, list the agents."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The agent.", autocompletion=lambda: list(PROFILES)),
    ] = None,
    more: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ARG]...", help="After `--`: more for the agent's own sign-in."),
    ] = None,
) -> int:
    """List the agents that a run can use; install one, or have it sign in.

    `shepherd-ls agents install claude`

    `shepherd-ls run --agent claude --prompt "fix the failing test"`
    """
    cli = Invocation.of(ctx)
    settings = cli.workspace.settings
    if action is None:
        _show(cli, list_agents(settings), settings.agent)
        return 0
    if name not in PROFILES:
        raise UsageError(
            f"`agents {action}` takes one of {', '.join(PROFILES)}. Any other agent is yours to "
            "install, and to name in an `[agents.NAME]` of your settings."
        )
    if more and action != "login":
        raise UsageError(f"`agents {action}` takes one agent at a time.")
    agent = Agent(name, settings)
    place, profile = agent.installation, agent.profile
    if action == "install" and not place.exists:
        words = f"Installing {profile.package} {profile.version} with npm"
        cli.stderr.line((f"{words}. It is about 400 MB, and may take a few minutes.", "dim"))
        place.install()
    elif action == "login":
        program = agent.program()
        words = "Commands in this agent's jail can read its sign-in, and its maker's terms apply."
        cli.stderr.line((words, "dim"))
        if place.sign_in(program, more or []) or not place.is_signed_in:
            raise UsageError(f"{agent.title} left no sign-in in {place.login}. Try again.")
    elif action == "logout":
        place.sign_out()
    _show(cli, [each for each in list_agents(settings) if each.name == name], settings.agent)
    return 0


def _show(cli: Invocation, found: list[AgentInfo], default: str) -> None:
    if cli.json:
        cli.emit([asdict(each) for each in found])
        return
    for each in found:
        about = ", ".join(
            filter(None, (each.title, each.version, "default" * (each.name == default)))
        )
        state = ("ready", "green") if each.ready else ("not ready", "yellow")
        cli.stdout.line((each.name, "bold"), f" ({about}): ", state)
        cli.stdout.line(f"  {each.state}")
        cli.stdout.line((f"  Can {', '.join(each.can)}. Cannot {', '.join(each.cannot)}.", "dim"))
