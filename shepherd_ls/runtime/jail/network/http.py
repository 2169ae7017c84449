"""As much of HTTP/1.1 as a proxy needs."""

from __future__ import annotations

import re
import socket
from dataclasses import dataclass

from shepherd_ls.runtime.jail.network.hosts import split

_REQUEST = re.compile(
    r"(?:(?P<verb>CONNECT|CHECK) (?P<target>\S+)"
    r"|(?P<method>[A-Z]+) http://(?P<host>[^\s/?]++)(?P<path>[^\0- \x7f]*))"
    r" (?P<version>HTTP/1\.[01])"
)
_HEADER = re.compile(r"[!#-'*+.^-z|~0-9A-Z-]+:[^\r\n\0]*")
_DROPPED = ("host:", "connection:", "keep-alive:", "proxy-", "max-forwards:")
_MAX_HEAD = 1 << 16


class Answer(Exception):
    """The request ends here, with a status and a line of text."""

    def __init__(self, status: str, text: str) -> None:
        self.status, self.text = status, text

    def send(self, client: socket.socket) -> None:
        body = f"{self.text}\n".encode(errors="replace")
        head = f"HTTP/1.1 {self.status}\r\nContent-Type: text/plain\r\nConnection: close\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        client.shutdown(socket.SHUT_WR)
        while client.recv(1 << 16):  # Closing on unread data would reset the answer away.
            pass


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    port: int
    authority: str
    """The host as the client wrote it."""
    path: str
    version: str
    headers: list[str]
    rest: bytes
    """What arrived after the head."""

    @staticmethod
    def read(client: socket.socket) -> Request:
        if (head := read_head(client)) is None:
            raise Answer("400 Bad Request", "The request's head is cut short or too long.")
        (first, *headers), rest = head
        line = _REQUEST.fullmatch(first)
        target = line and split(authority := line["target"] or line["host"])
        if not line or not target or target[0].startswith("*"):
            raise Answer("400 Bad Request", "Send CONNECT host:port, or an http:// URL.")
        if not all(map(_HEADER.fullmatch, headers)):
            raise Answer("400 Bad Request", "A header is malformed.")
        port = target[1] or (443 if line["verb"] else 80)
        path = "/" + (line["path"] or "").removeprefix("/")
        method = line["verb"] or line["method"]
        return Request(method, target[0], port, authority, path, line["version"], headers, rest)

    @property
    def body_size(self) -> int | None:
        """None unless the head states it beyond doubt."""
        sizes = values(self.headers, "content-length") or ["0"]
        chunked = values(self.headers, "transfer-encoding")
        plain = not chunked and len(sizes) == 1 and re.fullmatch("[0-9]{1,18}", sizes[0])
        return int(sizes[0]) if plain else None

    def head(self, target: str, *more: str) -> bytes:
        """The head to pass on."""
        lines = [
            f"{self.method} {target} {self.version}",
            f"Host: {self.authority}",
            "Connection: close",  # The client's next request may be for another host.
            *more,
            *(line for line in self.headers if not line.lower().startswith(_DROPPED)),
        ]
        return encode_head(lines)


def read_head(peer: socket.socket, data: bytes = b"") -> tuple[list[str], bytes] | None:
    """Its lines, and what arrived after them. None if it is cut short or too long."""
    while b"\r\n\r\n" not in data:
        if len(data) > _MAX_HEAD or not (part := peer.recv(1 << 14)):
            return None
        data += part
    head, _, rest = data.partition(b"\r\n\r\n")
    return re.split("\r?\n", head.decode("latin-1")), rest


def encode_head(lines: list[str]) -> bytes:
    return "\r\n".join((*lines, "", "")).encode("latin-1")


def values(headers: list[str], name: str) -> list[str]:
    pairs = (line.partition(":") for line in headers)
    return [value.strip() for key, _, value in pairs if key.lower() == name]
