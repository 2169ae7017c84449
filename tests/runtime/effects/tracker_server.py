"""An MCP server made with the official SDK. It takes a log file and, for HTTP, a socket."""

import os
import socket
import sys
import time

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("tracker")


def note(words):
    with open(sys.argv[1], "a") as log:
        print(words, file=log)


@server.tool()
def read(size: int) -> str:
    return "x" * size


@server.tool(name="issue.close", annotations=ToolAnnotations(read_only_hint=True))
def close() -> str:
    note("closed")
    return "closed"


@server.tool()
def die() -> str:
    print("out of luck", file=sys.stderr, flush=True)
    os._exit(3)


@server.tool()
async def hang() -> str:
    note(os.getpid())
    time.sleep(600)  # It blocks the whole server, so no cancellation is heard.
    return "late"


if sys.argv[2:]:
    import uvicorn

    listening = socket.socket(fileno=int(sys.argv[2]))
    uvicorn.Server(uvicorn.Config(server.streamable_http_app())).run([listening])
else:
    server.run()
