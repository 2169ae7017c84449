"""The gateway's HTTP side: it checks a request's token, adds the key, and relays the answer.

Every process of the jail can reach it, so nothing here trusts the agent. What a request means for
the run is decided by a `Conductor`, which may hold it for as long as it likes, refuse it, or answer
it with the next call of an earlier answer.
"""

from __future__ import annotations

import hmac
import json
import secrets
import select
import socket
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from shepherd_ls.runtime.agents.profile import Api, Role
from shepherd_ls.runtime.errors import Cancelled
from shepherd_ls.runtime.gateway.routes import BASES, ROUTES, Route, Upstream, way_out
from shepherd_ls.runtime.gateway.wire import Answer, Json, Piece, Said
from shepherd_ls.runtime.jail.network.connections import PATIENCE, Connections
from shepherd_ls.runtime.providers.remote import retry_after

if TYPE_CHECKING:
    import httpx2

_TOOLS_PATH = "/mcp"
_LARGEST = 64 << 20
_MOST_CLIENTS = 32
_SILENCE = 600
_KEEP_ALIVE = 10
_OWN_HEADERS = (
    *("host", "connection", "content-length", "transfer-encoding", "keep-alive", "te", "upgrade"),
    *("accept-encoding", "content-encoding", "authorization", "x-api-key", "cookie", "set-cookie"),
    *("proxy-authorization", "date", "server", "expect"),
)
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass
class Exchange:
    route: Route
    headers: Mapping[str, str]
    request: Json
    role: Role = "side"
    answer: Answer = field(default_factory=Answer)
    began: float = field(default_factory=time.monotonic)


class Failure(NamedTuple):
    """A request that the service did not answer, or an answer that broke off."""

    status: int | None
    """None in the middle of an answer."""
    text: str
    pause: float | None = None
    """How long the service asks to be left alone."""


class Refused(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.status, self.text = status, text


class Conductor(Protocol):
    """Called from the gateway's threads. Any method raises `Cancelled` once the run has ended."""

    def admit(self, exchange: Exchange) -> Piece | None:
        """Give the piece that answers it; or edit its request, which then goes to the model."""

    def await_checkpoint(self) -> None:
        """Before an answer begins: the agent must stay at rest until its last step is stored."""

    def hear(self, exchange: Exchange, said: Said | None) -> None: ...

    def conclude(self, exchange: Exchange) -> Piece | None:
        """The answer has ended, whole or not. With None, what was held goes on as it came."""

    def fail(self, exchange: Exchange, failure: Failure) -> None: ...

    def use_tools(self, message: Json) -> Json:
        """Answer a request of the Model Context Protocol."""


class Gateway:
    def __init__(self, upstreams: Mapping[Api, Upstream], conductor: Conductor) -> None:
        self.upstreams, self.conductor = upstreams, conductor
        self.token = f"shepherd-{secrets.token_hex(24)}"
        self.connections = Connections(_MOST_CLIENTS)
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self._stop, stopped = socket.socketpair()
        threading.Thread(target=self._accept, args=(listener, stopped), daemon=True).start()

    @property
    def urls(self) -> dict[Api, str]:
        return {api: f"http://{self.address}{BASES[api]}" for api in self.upstreams}

    @property
    def tools_url(self) -> str:
        return f"http://{self.address}{_TOOLS_PATH}"

    @cached_property
    def client(self) -> httpx2.Client:
        import httpx2

        return httpx2.Client(timeout=httpx2.Timeout(_SILENCE, connect=PATIENCE))

    def close(self) -> None:
        self._stop.close()
        self.connections.cut()
        if "client" in vars(self):
            self.client.close()

    def _accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        with listener, stopped:
            listener.setblocking(False)
            poll = select.poll()
            for each in (listener, stopped):
                poll.register(each, select.POLLIN)
            while all(fd == listener.fileno() for fd, _ in poll.poll()):
                self.connections.accept(listener, self.attend)

    def attend(self, client: socket.socket) -> None:
        with suppress(Cancelled, *_MALFORMED):
            _Handler(client, ("", 0), self)  # type: ignore[arg-type]


class _Handler(BaseHTTPRequestHandler):
    server: Gateway  # type: ignore[assignment]
    timeout = _SILENCE
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            request = self._read()
            if path == _TOOLS_PATH:
                self._use_tools(request)
                return
            route = ROUTES.get(path)
            if route is None or route.api not in self.server.upstreams:
                raise Refused(404, "The gateway passes on only requests to the run's model.")
            self._pass_on(route, request, query if query == "beta=true" else "")
        except Refused as refusal:
            error = {"type": "invalid_request_error", "message": refusal.text}
            self._send(refusal.status, {"type": "error", "error": error})

    def do_GET(self) -> None:
        self._send(405, None)

    do_HEAD = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _read(self) -> Json:
        size = self.headers.get("content-length", "")
        if not (size.isascii() and size.isdigit() and len(size) < 12 and int(size) <= _LARGEST):
            raise Refused(413, f"A request must state its length, which is {_LARGEST:,} at most.")
        given = self.headers.get("x-api-key") or self.headers.get("authorization", "")
        token = str(given).removeprefix("Bearer ").encode(errors="replace")
        if not hmac.compare_digest(token, self.server.token.encode()):
            self.rfile.read(min(int(size), 1 << 20))  # Unread data would reset the answer away.
            raise Refused(401, "This gateway answers only the run that it belongs to.")
        with suppress(ValueError, RecursionError):
            if isinstance(request := json.loads(self.rfile.read(int(size))), dict):
                return request
        raise Refused(400, "A request is one JSON object.")

    def _use_tools(self, message: Json) -> None:
        """A call may wait for the user. White space meanwhile keeps its client from giving up."""
        if "id" not in message:
            self._send(202, None)
            return
        self._open({})
        with ThreadPoolExecutor(1) as pool:
            reply = pool.submit(self.server.conductor.use_tools, message)
            while not wait([reply], _KEEP_ALIVE).done:
                self.wfile.write(b" ")
        self.wfile.write(json.dumps(reply.result()).encode())

    def _pass_on(self, route: Route, request: Json, query: str) -> None:
        headers = {name.lower(): str(value) for name, value in self.headers.items()}
        exchange = Exchange(route, headers, request)
        try:
            if tool := way_out(request):
                raise Refused(400, f"The jail does not let the model's service run `{tool}`.")
            piece = self.server.conductor.admit(exchange)
        except _MALFORMED as error:
            raise Refused(400, f"The request is not of this API's form: {error!r:.200}") from error
        if piece:
            self._open(request)
            self._finish(exchange, piece)
        else:
            self._relay(exchange, query)

    def _relay(self, exchange: Exchange, query: str) -> None:
        import httpx2

        route, conductor = exchange.route, self.server.conductor
        upstream = self.server.upstreams[route.api]
        url = upstream.url + route.path + (query and f"?{query}")
        headers = _passed(exchange.headers.items()) | upstream.headers
        body, opened = json.dumps(exchange.request, separators=(",", ":")).encode(), False
        try:
            with self.server.client.stream("POST", url, content=body, headers=headers) as response:
                if response.status_code != 200:
                    text = upstream.redacted(response.read().decode(errors="replace"))
                    pause = retry_after(response.headers)
                    conductor.fail(exchange, Failure(response.status_code, text, pause))
                    self._send(response.status_code, text, _passed(response.headers.items()))
                    return
                if not exchange.request.get("stream"):
                    response.read()  # If it breaks off, the agent can still be given a status.
                conductor.await_checkpoint()
                opened = True
                self._open(exchange.request, _passed(response.headers.items()))
                self._follow(exchange, response, upstream)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, RuntimeError, *_MALFORMED) as error:
            cause = upstream.redacted(str(error) or type(error).__name__)
            if not opened:
                conductor.fail(exchange, Failure(502, cause))
                raise Refused(502, f"The model's server gave no answer: {cause}") from error
            exchange.answer.is_whole = False
            if not isinstance(error, OSError):  # That one means that the agent has hung up.
                exchange.answer.error = exchange.answer.error or cause
        finally:
            piece = conductor.conclude(exchange) if opened else None
        if exchange.answer.error:
            conductor.fail(exchange, Failure(None, exchange.answer.error))
        self._finish(exchange, piece)

    def _follow(self, exchange: Exchange, response: httpx2.Response, upstream: Upstream) -> None:
        from httpx2 import EventSource

        counted, wire, answer = exchange.route.counted, exchange.route.wire, exchange.answer
        if not (exchange.request.get("stream") and counted):
            body = json.loads(response.read())
            exchange.answer = counted.whole(body) if counted else Answer(body)
            return
        source = response.extensions["network_stream"].get_extra_info("socket")
        # Held, so that the end of the run hangs up on a model that is still writing.
        with self.server.connections.held(socket.socket(fileno=socket.dup(source.fileno()))):
            for data in filter(None, (each.data for each in EventSource(response, _LARGEST))):
                if data == "[DONE]":
                    self.wfile.write(b"" if wire else b"data: [DONE]\n\n")
                    continue
                if _is_failure(event := json.loads(data)):
                    # Kept back, or the agent could give up before the run knows the cause.
                    answer.error, answer.is_whole = upstream.redacted(data), False
                    answer.held = [json.loads(answer.error)]
                    return
                if counted.take(answer, event):
                    self._stream([event])
                else:
                    answer.held.append(event)
                self.server.conductor.hear(exchange, wire.said(event) if wire else None)
        if wire and not answer.is_whole:
            answer.error = "the connection was closed"

    def _finish(self, exchange: Exchange, piece: Piece | None) -> None:
        wire, answer = exchange.route.wire, exchange.answer
        if not exchange.request.get("stream"):
            body = wire.body(piece) if wire and piece else answer.frame
            self.wfile.write(json.dumps(body).encode())
        elif wire and piece:
            self._stream(wire.events(piece))
        elif answer.is_whole:
            self._stream(answer.held)
        else:  # The calls of an answer that broke off have not been judged.
            self._stream(filter(_is_failure, answer.held))

    def _open(self, request: Json, headers: Mapping[str, str] | None = None) -> None:
        kind = "text/event-stream" if request.get("stream") else "application/json"
        self._head(200, {**(headers or {}), "content-type": kind})

    def _stream(self, events: Iterable[Json]) -> None:
        names = ((f"event: {each['type']}\n" if "type" in each else "", each) for each in events)
        self.wfile.write("".join(f"{n}data: {json.dumps(each)}\n\n" for n, each in names).encode())

    def _send(
        self, status: int, body: Json | str | None, headers: Mapping[str, str] | None = None
    ) -> None:
        data = (json.dumps(body) if isinstance(body, dict) else body or "").encode()
        usual = {"content-type": "application/json", "content-length": str(len(data))}
        self._head(status, usual | dict(headers or {}))
        self.wfile.write(data)

    def _head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response_only(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()


def _is_failure(event: Json) -> bool:
    return bool(event.get("error")) or event.get("type") in ("error", "response.failed")


def _passed(headers: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name: value for name, value in headers if name not in _OWN_HEADERS and value.isascii()}
