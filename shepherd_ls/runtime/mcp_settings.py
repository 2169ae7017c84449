"""The `[mcp.NAME]` tables of the settings."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar


@dataclass(frozen=True)
class McpServer:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    command: tuple[str, ...] = ()
    cwd: str = "."
    """Relative to the settings' own folder: the project for a project's server. A server of the
    user's does not start there, since `npx` or `python -m` would run the project's code."""
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    read_only: tuple[str, ...] = ()
    """The tools that run unasked. What a server says of its own tools counts for nothing."""


def checked_servers(servers: dict[str, McpServer], base: Path) -> dict[str, McpServer]:
    """Raises ValueError with the words that follow the setting's name."""
    for name, server in servers.items():
        if not re.fullmatch(r"(?=.{1,30}$)[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", name):
            raise ValueError(f"names a server {name!r}: use up to 30 letters, digits or -")
        if bool(server.command) == bool(server.url):
            raise ValueError(f"should give {name} either a `command` or a `url`")
        if server.url and not re.fullmatch(r"https?://\S+", server.url):
            raise ValueError(f"should give {name} a `url` that begins with http:// or https://")
    return {
        name: replace(server, cwd=os.path.normpath(base / os.path.expanduser(server.cwd)))
        for name, server in servers.items()
    }
