"""What shepherd-ls has to know of one maker's agent. This class stands for any other ACP agent."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

Api = Literal["anthropic", "openai"]
Role = Literal["main", "sub-agent", "side"]
"""Whose request it is. A side request, such as one for a title, is counted and makes no step."""

SCRATCH = ".shepherd-scratch"
"""A folder in the jail's home for logs and indexes, which no step stores."""
TOOLS = "shepherd"
"""The name of the MCP server that offers a run's effects."""
PATIENCE_MS = 24 * 3600 * 1000
"""The gateway holds an answer for as long as a supervisor or the user takes."""


@dataclass(frozen=True)
class Setting:
    """How one start of an agent reaches its model."""

    home: str
    """The jail's home folder, as the jail spells it."""
    workspace: str
    urls: Mapping[Api, str]
    """The gateway's address for each API that the host has a key for."""
    token: str
    tools_url: str | None
    login: Path | None
    model: str | None
    in_terminal: bool = False


class Profile:
    title: ClassVar[str] = ""
    package: ClassVar[str] = ""
    version: ClassVar[str] = ""
    node: ClassVar[int] = 18
    """The oldest Node.js that it runs on."""
    apis: ClassVar[tuple[Api, ...]] = ("anthropic", "openai")
    hosts: ClassVar[tuple[str, ...]] = ()
    """What it reaches by itself once it is signed in."""
    chatter: ClassVar[tuple[str, ...]] = ()
    """What it tries to reach for news of its own. That refusal is nothing for the user to cure."""
    login_file: ClassVar[str] = ""
    """Where in the login folder its sign-in leaves the token."""

    state: ClassVar[tuple[str, ...]] = ("",)
    """The folders of the home in which it keeps its conversations."""
    instructions: ClassVar[str] = ""
    """The user's own instructions, in their home folder."""
    personal: ClassVar[tuple[str, ...]] = ()
    """Their skills, commands and rules."""

    asks_first: ClassVar[bool] = True
    """Whether it can be made to ask before each call. That matters only with no gateway."""
    finds_tools: ClassVar[bool] = False
    """Whether its files name the server of the run's effects, so that the protocol need not."""
    session_header: ClassVar[str] = ""
    """The header in which its requests name their conversation."""
    exit_status: ClassVar[str] = ""
    """A pattern that finds a command's exit status in what the model is told of it."""

    wrapping: ClassVar[str] = ""
    """A pattern for what it adds to a result for the model's sake. The trace leaves that out."""

    def command(self, node: Path, modules: Path) -> list[str]:
        raise NotImplementedError

    def program(self, node: Path, modules: Path) -> list[str]:
        """Its own command line, which opens its terminal interface."""
        raise NotImplementedError

    def terminal_arguments(self) -> list[str]:
        return []

    def sign_in(self, folder: Path) -> tuple[list[str], dict[str, str]]:
        """The arguments and variables with which `program` signs in, into this folder alone."""
        raise NotImplementedError

    def catching_up(self, session: str, call: str, *, ends_turn: bool) -> list[str]:
        """A command for the jail, if one is needed, that ends once its files hold this result."""
        return []

    def moving(self, folder: str) -> list[str]:
        """The arguments, if any, with which `program` takes its conversations to this folder."""
        return []

    def status_in(self, told: str) -> int:
        """The exit status in what the model is told of a call, or 0."""
        found = re.search(self.exit_status, told) if self.exit_status else None
        return int(found[1]) if found else 0

    def users_model(self) -> str | None:
        return None

    def variables(self, setting: Setting) -> dict[str, str]:
        found: dict[str, str] = {}
        for api, url in setting.urls.items():
            found |= {f"{api.upper()}_BASE_URL": url, f"{api.upper()}_API_KEY": setting.token}
        return found

    def files(self, setting: Setting) -> dict[str, str | Path]:
        """What to put in the jail's home before it starts: text, or a link to a path."""
        return {}

    def first_files(self) -> dict[str, bytes]:
        """What to put there only when it begins a conversation."""
        return {}

    def role(self, headers: Mapping[str, str], request: Mapping[str, Any]) -> Role:
        """An agent whose requests cannot be told apart reports its own steps."""
        return "side"
