"""The jail's one way out: an HTTP proxy, in the host, that lets named hosts through."""

from __future__ import annotations

import re
import selectors
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from shepherd_ls.runtime.jail.network.hosts import REGISTRIES, Hosts, spell, split
from shepherd_ls.runtime.settings import config_home

PORT = 15118
"""Where commands see the proxy, on their loopback."""

_REQUEST = re.compile(
    r"(?:CONNECT (?P<tunnel>\S+)|(?P<method>[A-Z]+) http://(?P<host>[^\s/?]+)(?P<path>\S*))"
    r" (?P<version>HTTP/1\.[01])"
)
_DROPPED = ("host:", "connection:", "keep-alive:", "proxy-")
_MAX_HEAD, _MAX_CLIENTS, _MAX_RECORDS = 1 << 16, 128, 1000
_PATIENCE = 30


class _Answer(Exception):
    """The request ends here, with a status and a line of text."""


class Proxy:
    def __init__(self, hosts: Iterable[str]) -> None:
        self._hosts = Hosts(hosts)
        self._mutex = threading.Lock()
        self._records: list[dict[str, Any]] = []
        self._open: set[socket.socket] = set()
        self._room = threading.Semaphore(_MAX_CLIENTS)
        self._stop: socket.socket | None = None

    @property
    def env(self) -> dict[str, str]:
        url = f"http://127.0.0.1:{PORT}"
        # Loopback is the jail's own, except under a name that the user gave to the host's.
        own = [name for name in ("localhost", "127.0.0.1", "::1") if not self._hosts.names(name)]
        env = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(own)}
        return env | {name.upper(): value for name, value in env.items()}

    def serve(self, listener: socket.socket) -> None:
        """Take over a listening socket, in place of the last one."""
        self.close()
        self._stop, stopped = socket.socketpair()
        threading.Thread(
            target=self._accept, args=(listener, stopped), name="proxy", daemon=True
        ).start()

    def take_connections(self) -> list[dict[str, Any]]:
        with self._mutex:
            records, self._records = self._records, []
        return records

    def close(self) -> None:
        if self._stop:
            self._stop.close()
        with self._mutex:
            for each in self._open:
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket, stopped: socket.socket) -> None:
        with listener, stopped, selectors.PollSelector() as selector:
            listener.setblocking(False)
            selector.register(listener, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is listener for key, _ in selector.select()):
                if self._room.acquire(timeout=0.1):
                    try:
                        client = listener.accept()[0]
                    except OSError:
                        self._room.release()
                    else:
                        threading.Thread(target=self._attend, args=(client,), daemon=True).start()

    def _attend(self, client: socket.socket) -> None:
        try:
            with suppress(OSError), self._held(client):
                try:
                    self._forward(client)
                except _Answer as answer:
                    _reply(client, *answer.args)
        finally:
            self._room.release()

    def _forward(self, client: socket.socket) -> None:
        client.settimeout(_PATIENCE)
        (first, *headers), rest = _read_head(client)
        request = _REQUEST.fullmatch(first)
        target = request and split(request["tunnel"] or request["host"])
        if not request or not target or target[0].startswith("*"):
            raise _Answer("400 Bad Request", "Send CONNECT host:port, or an http:// URL.")
        host, port = target[0], target[1] or (443 if request["tunnel"] else 80)
        with self._held(self._connect(host, port)) as server:
            if request["tunnel"]:
                client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                path = "/" + request["path"].removeprefix("/")
                lines = [
                    f"{request['method']} {path} {request['version']}",
                    f"Host: {request['host']}",
                    "Connection: close",  # The client's next request may be for another host.
                    *(line for line in headers if not line.lower().startswith(_DROPPED)),
                ]
                rest = "\r\n".join((*lines, "", "")).encode("latin-1") + rest
            server.sendall(rest)
            for side in (client, server):
                side.settimeout(None)
            upload = threading.Thread(target=_pump, args=(client, server), daemon=True)
            upload.start()
            _pump(server, client)
            upload.join()

    def _connect(self, host: str, port: int) -> socket.socket:
        # Before the look-up: a name that is merely resolved can carry data out.
        if not self._hosts.allows(host, port):
            entry = "registries" if spell(host, port) in REGISTRIES else spell(host, port)
            raise self._refusal(host, port, f"{host}:{port} is not an allowed host", entry)
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            self._record({"host": host, "port": port, "allowed": True})
            raise _Answer("502 Bad Gateway", f"Cannot resolve {host}.") from error
        addresses = [str(each[4][0]) for each in found]
        usable = [each for each in addresses if self._hosts.allows_address(host, each, port)]
        if not usable:
            cause = f"{host} leads to the private address {addresses[0]}"
            raise self._refusal(host, port, cause, spell(addresses[0], port))
        self._record({"host": host, "port": port, "allowed": True})
        for address in usable:  # By address, since a second look-up could answer otherwise.
            with suppress(OSError):
                return socket.create_connection((address, port), _PATIENCE)
        raise _Answer("502 Bad Gateway", f"Cannot connect to {host}:{port}.")

    def _refusal(self, host: str, port: int, cause: str, entry: str) -> _Answer:
        cure = (
            f'{cause}. To allow it, add "{entry}" to the `network` list in '
            f"{config_home() / 'config.toml'}, or to the task's grants."
        )
        self._record({"host": host, "port": port, "allowed": False, "cure": cure})
        # Many clients show the status line and drop the body.
        return _Answer(f"403 Refused by the shepherd-ls jail: {cause}", cure)

    def _record(self, record: dict[str, Any]) -> None:
        with self._mutex:
            count = len(self._records)
            if count < _MAX_RECORDS or (count < 2 * _MAX_RECORDS and record not in self._records):
                self._records.append(record)

    @contextmanager
    def _held(self, connection: socket.socket) -> Iterator[socket.socket]:
        with self._mutex:
            self._open.add(connection)
        try:
            yield connection
        finally:
            with self._mutex:
                self._open.remove(connection)
                connection.close()


def _read_head(client: socket.socket) -> tuple[list[str], bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > _MAX_HEAD or not (part := client.recv(1 << 14)):
            raise _Answer("400 Bad Request", "The request's head is cut short or too long.")
        data += part
    head, _, rest = data.partition(b"\r\n\r\n")
    return re.split("\r?\n", head.decode("latin-1")), rest


def _reply(client: socket.socket, status: str, text: str) -> None:
    body = f"{text}\n".encode(errors="replace")
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close\r\n"
    client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    client.shutdown(socket.SHUT_WR)
    while client.recv(1 << 16):  # Closing on unread data would reset the answer away.
        pass


def _pump(source: socket.socket, sink: socket.socket) -> None:
    how = socket.SHUT_WR
    try:
        while data := source.recv(1 << 16):
            sink.sendall(data)
    except OSError:
        how = socket.SHUT_RDWR
    with suppress(OSError):
        sink.shutdown(how)
