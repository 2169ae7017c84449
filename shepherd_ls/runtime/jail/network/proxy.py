"""The jail's way out: an HTTP proxy, in the host, that lets allowed hosts through.

It answers one request of its own, `CHECK address:port`. With that the broker of a `clone` cell asks
whether a port of this machine is allowed, and then makes the connection itself.
"""

from __future__ import annotations

import selectors
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress

from shepherd_ls.runtime.jail.network.access import Access, Refusal
from shepherd_ls.runtime.jail.network.connections import PATIENCE, Connections, join
from shepherd_ls.runtime.jail.network.hosts import THIS_MACHINE, is_loopback, spell
from shepherd_ls.runtime.jail.network.http import Answer, Request
from shepherd_ls.runtime.jail.network.loopback import Loopback, NewSocket
from shepherd_ls.runtime.jail.network.record import Connection
from shepherd_ls.runtime.jail.network.upstream import Upstream

PORT = 15118
"""Where commands see the proxy, on their loopback."""

_MAX_CLIENTS = 128


class Proxy:
    def __init__(self, hosts: Iterable[str]) -> None:
        self.access = Access(hosts)
        self._connections = Connections(_MAX_CLIENTS)
        self._loopback: Loopback | None = None
        self._stop: socket.socket | None = None

    @property
    def env(self) -> dict[str, str]:
        url = f"http://127.0.0.1:{PORT}"
        env = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(THIS_MACHINE)}
        return env | {name.upper(): value for name, value in env.items()}

    def serve(self, listener: socket.socket) -> None:
        """Take over a listening socket, in place of the last one."""
        self.close()
        self._stop, stopped = socket.socketpair()
        threading.Thread(
            target=self._accept, args=(listener, stopped), name="proxy", daemon=True
        ).start()

    def serve_ports(self, new_socket: NewSocket, watchers: list[socket.socket]) -> None:
        """For a cell with a network of its own: bring the allowed ports of this machine to it."""
        self._loopback = Loopback(self.access, new_socket, watchers)

    def refresh(self) -> None:
        """Before a command: catch up with the servers that the user has started or ended."""
        if loopback := self._loopback:
            loopback.refresh()

    def reconsider(self) -> None:
        """The user has just allowed something. Returns once it can be reached."""
        self.access.refresh()
        self.refresh()

    def note_refusals(self) -> None:
        if self._loopback:
            self._loopback.note_refusals()

    def take_connections(self) -> list[Connection]:
        self.note_refusals()
        return self.access.take_records()

    def close(self) -> None:
        if self._stop:
            self._stop.close()
        loopback, self._loopback = self._loopback, None
        if loopback:
            loopback.close()
        self._connections.cut()

    def _accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        with listener, stopped, selectors.PollSelector() as selector:
            listener.setblocking(False)
            selector.register(listener, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                self._connections.accept(listener, self._attend)

    def _attend(self, client: socket.socket) -> None:
        client.settimeout(PATIENCE)
        try:
            request = Request.read(client)
            if request.method == "CHECK":
                raise self._check(request.host, request.port)
            self._forward(client, request)
        except Answer as answer:
            answer.send(client)

    def _check(self, address: str, port: int) -> Answer:
        if not is_loopback(address):
            return Answer("400 Bad Request", "CHECK takes a loopback address.")
        if not self.access.allows(address, port):
            self.access.refused_port(address, port)
            return Answer("403 Forbidden", "")
        self.access.passed_port(address, port)
        return Answer("200 OK", "")

    def _forward(self, client: socket.socket, request: Request) -> None:
        host, port, early = request.host, request.port, b""
        # Before the look-up: a name that is merely resolved can carry data out.
        if not self.access.allows(host, port):
            raise self._refusal(host, port, Refusal.unlisted(host, port))
        if upstream := Upstream.of(request):
            self.access.passed(host, port)
        link = upstream.connect() if upstream else self._connect(host, port)
        with self._connections.held(link):
            if upstream and upstream.forwards(request):
                upstream.forward(link, client, request)
                return
            if upstream:
                early = upstream.open_tunnel(link, host, port)
            if request.method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                link.sendall(request.head(request.path))
            client.sendall(early)
            link.sendall(request.rest)
            join(client, link)

    def _connect(self, host: str, port: int) -> socket.socket:
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            self.access.passed(host, port)
            raise Answer("502 Bad Gateway", f"Cannot resolve {host}.") from error
        addresses, hosts = [str(each[4][0]) for each in found], self.access.refresh()
        usable = [each for each in addresses if hosts.allows_address(host, each, port)]
        if not usable:
            cause = f"{host} leads to the private address {addresses[0]}"
            raise self._refusal(host, port, Refusal(cause, spell(addresses[0], port)))
        self.access.passed(host, port)
        for address in usable:  # By address, since a second look-up could answer otherwise.
            with suppress(OSError):
                return socket.create_connection((address, port), PATIENCE)
        raise Answer("502 Bad Gateway", f"Cannot connect to {host}:{port}.")

    def _refusal(self, host: str, port: int, refusal: Refusal) -> Answer:
        cure = self.access.refused(host, port, refusal)
        # Many clients show the status line and drop the body.
        return Answer(f"403 Refused by the shepherd-ls jail: {refusal.cause}", cure)
