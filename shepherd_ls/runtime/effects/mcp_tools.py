"""The tools of MCP servers, as effects. A server runs on the host, for one stretch of one run."""

from __future__ import annotations

import base64
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shepherd_ls.runtime.effects.effect import Answer
from shepherd_ls.runtime.effects.python import WAITS
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.mcp_settings import McpServer
from shepherd_ls.runtime.store import digest
from shepherd_ls.runtime.trace.images import image_block
from shepherd_ls.runtime.trace.payloads import Json, Tier

if TYPE_CHECKING:
    from mcp.types import CallToolResult

    from shepherd_ls.runtime.effects.mcp_connection import Connection

_STARTING_SECONDS = 60
_DESCRIPTION = 4000
_MOST_IMAGES = 4
_COMBINERS = ("anyOf", "oneOf", "allOf")


class McpServers:
    def __init__(self, servers: Mapping[str, McpServer]) -> None:
        self._servers = servers
        self._connections: dict[str, Connection] = {}
        self._opened: list[Connection] = []

    def offer(self, seconds: float, heed: Callable[[], None]) -> tuple[list[Json], list[str]]:
        """The specs of all their tools, and a warning for each server that gave none."""
        seconds = min(seconds, _STARTING_SECONDS)
        connections = {name: self.connection(name) for name in sorted(self._servers)}
        deadline = time.monotonic() + seconds
        listings = [each.tools for each in connections.values()]
        while not all(each.done() for each in listings) and time.monotonic() < deadline:
            heed()
            time.sleep(0.01)
        specs, warnings = {}, []
        for server, connection in connections.items():
            done = connection.tools.done()
            if cause := connection.tools.exception() if done else f"no answer in {seconds:g} s.":
                connection.hang_up()
                warnings.append(
                    f"The agent has no tools of the MCP server {server}: {cause} "
                    f"Check [mcp.{server}] in the settings."
                )
                continue
            for tool in sorted(connection.tools.result(), key=lambda tool: tool.name):
                name = _exposed(server, tool.name)
                waits = "" if tool.name in self._servers[server].read_only else WAITS
                specs[name] = {
                    "name": name,
                    "description": (tool.description or tool.name)[:_DESCRIPTION] + waits,
                    "input_schema": _plain_object(tool.input_schema),
                }
        return list(specs.values()), warnings

    def tool(self, name: str) -> McpTool:
        """By today's settings, which may have changed since the run was offered it."""
        server = name.partition("__")[0]
        if server not in self._servers:
            raise UsageError(f"The settings have no [mcp.{server}].")
        unasked = (_exposed(server, each) for each in self._servers[server].read_only)
        return McpTool(self, server, name, "read_only" if name in unasked else "irreversible")

    def connection(self, server: str) -> Connection:
        """A server that died or was hung up on is started anew."""
        from shepherd_ls.runtime.effects.mcp_connection import Connection

        if server not in self._connections or not self._connections[server].is_open:
            self._connections[server] = Connection(self._servers[server])
            self._opened.append(self._connections[server])
        return self._connections[server]

    def hang_up(self, server: str) -> None:
        if connection := self._connections.get(server):
            connection.hang_up()

    def close(self) -> None:
        for connection in self._opened:
            connection.hang_up()
        for connection in self._opened:
            connection.close()


@dataclass(frozen=True)
class McpTool:
    servers: McpServers
    server: str
    name: str
    tier: Tier

    def arguments(self, given: Json) -> Json:
        return given  # The server checks them.

    def answer(self, given: Json) -> Answer:
        connection = self.servers.connection(self.server)
        if cause := connection.tools.exception():
            return Answer(f"This was not done: the server did not start: {cause}", failed=True)
        for tool in connection.tools.result():
            if _exposed(self.server, tool.name) == self.name:
                return _answer(connection.call(tool.name, given))
        return Answer("This was not done: the server does not offer it any more.", failed=True)

    def abandon(self) -> None:
        self.servers.hang_up(self.server)


def _exposed(server: str, tool: str) -> str:
    """Models take fewer names than MCP does. The digest keeps two changed names apart."""
    name = f"{server}__{tool}"
    fit = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
    return name if fit == name else f"{fit[:55]}_{digest(name.encode(errors='replace'))[:8]}"


def _plain_object(schema: Json) -> Json:
    """Anthropic and OpenAI refuse a whole request for one schema with alternatives at its top.

    The model is shown the parameters of all of them. The server checks the call in any case.
    """
    variants = [each for key in _COMBINERS for each in schema.get(key) or ()]
    properties: Json = {}
    for each in (*variants, schema):
        if isinstance(each, dict):
            properties |= each.get("properties") or {}
    kept = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "not")}
    return kept | {"type": "object", "properties": properties}


def _answer(result: CallToolResult) -> Answer:
    texts: list[str] = []
    images: list[Json] = []
    for block in result.content:
        if block.type == "text":
            texts.append(block.text)
        elif block.type == "image" and len(images) < _MOST_IMAGES:
            try:
                images.append(image_block(base64.b64decode(block.data), "An image"))
                texts.append("[An image.]")
            except (UsageError, ValueError) as unfit:
                texts.append(f"[Left out: {unfit}]")
        elif block.type == "resource_link":
            texts.append(f"[A link to {block.uri}]")
        elif block.type == "resource" and hasattr(block.resource, "text"):
            texts.append(block.resource.text)
        else:
            texts.append(f"[Left out: a block of {block.type}.]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content))
    return Answer("\n".join(texts), images=tuple(images), failed=result.is_error)
