"""One connection to an MCP server, for callers that are not asynchronous.

The SDK wants a session opened and closed by one task, so each connection has a thread with an event
loop in which one task holds it. Cancelling that task is the one way to end it, from whatever state:
the SDK then closes the server's input, and kills a server that does not leave.
"""

from __future__ import annotations

import asyncio
import logging
import os
import tempfile
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.jail.output import readable
from shepherd_ls.runtime.mcp_settings import McpServer
from shepherd_ls.runtime.trace.details import Json

if TYPE_CHECKING:
    from mcp import Client
    from mcp.client import Transport
    from mcp.types import CallToolResult, Tool

_CLOSING_SECONDS = 8
_LAST_WORDS = 500
# Else Python would print the SDK's tracebacks on the user's terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class ServerError(ShepherdError):
    """An MCP server could not be reached, or gave no answer."""


class Connection:
    def __init__(self, server: McpServer) -> None:
        self.tools: Future[list[Tool]] = Future()
        """Ready once the server has answered. It fails with a ServerError."""
        self._server = server
        self._client: Client | None = None
        self._ended: Future[str] = Future()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._hold())
        self.is_open = True
        threading.Thread(target=self._run, name="mcp", daemon=True).start()

    def call(self, tool: str, given: Json) -> CallToolResult:
        """Waits until the server answers, or the connection ends."""
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        self.tools.result()
        assert self._client is not None
        try:
            answer = asyncio.run_coroutine_threadsafe(
                self._client.call_tool(tool, given), self._loop
            )
            either: list[Future[Any]] = [answer, self._ended]
            wait(either, return_when=FIRST_COMPLETED)
            return answer.result(0)
        except Exception as error:
            if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                raise ServerError(f"The server refused the call: {error}") from error
            self.hang_up()
            raise ServerError(
                f"The server gave no usable answer, and may have acted: {_cause(error)}. "
                + self._ended.result()
            ) from error

    def hang_up(self) -> None:
        if self.is_open:
            self.is_open = False
            with suppress(RuntimeError):  # The loop has ended by itself.
                self._loop.call_soon_threadsafe(self._task.cancel)

    def close(self) -> None:
        self.hang_up()
        wait([self._ended], _CLOSING_SECONDS)

    def _run(self) -> None:
        cause = said = ""
        with tempfile.TemporaryFile("a+") as self._errors:
            try:
                self._loop.run_until_complete(self._task)
            except BaseException as error:
                cause = _cause(error)
            size = os.fstat(self._errors.fileno()).st_size
            last = os.pread(self._errors.fileno(), _LAST_WORDS, max(size - _LAST_WORDS, 0))
        if words := " ".join(readable(last).split()):
            said = f"It last printed: {words}"
        self.is_open = False
        if not self.tools.done():
            self.tools.set_exception(ServerError(f"{cause}. {said}".strip()))
        self._loop.close()
        self._ended.set_result(said)

    async def _hold(self) -> None:
        from mcp import Client

        async with AsyncExitStack() as stack:
            # A result that strays from its tool's own schema is still the answer to a call made.
            client = Client(await self._transport(stack), validate_tool_results=False)
            await stack.enter_async_context(client)
            page = await client.list_tools()
            tools = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                tools += page.tools
            self._client = client
            self.tools.set_result(tools)
            await asyncio.Event().wait()

    async def _transport(self, stack: AsyncExitStack) -> Transport:
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        server = self._server
        if server.url:
            import httpx2

            http = httpx2.AsyncClient(headers=server.headers, timeout=None)
            await stack.enter_async_context(http)
            return streamable_http_client(server.url, http_client=http)
        program, *args = server.command
        how = StdioServerParameters(command=program, args=args, env=server.env, cwd=server.cwd)
        return stdio_client(how, self._errors)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).rstrip(".") or "the connection ended"
