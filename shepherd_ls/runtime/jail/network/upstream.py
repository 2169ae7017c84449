"""The company's proxy, which the host's own variables name. Its password stays on the host.

A connection to it can reach any host, so the jail never writes to one freely. It gets a tunnel that
is already tied to an allowed host, or has exactly one request passed on.
"""

from __future__ import annotations

import base64
import ipaddress
import os
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from shepherd_ls.runtime.jail.network import http
from shepherd_ls.runtime.jail.network.connections import PATIENCE, pump
from shepherd_ls.runtime.jail.network.hosts import authority, is_loopback

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Upstream:
    variable: str
    scheme: str
    address: tuple[str, int]
    login: tuple[str, str] | None = field(repr=False)

    @staticmethod
    def of(request: http.Request) -> Upstream | None:
        """The proxy that a program outside the jail would use for this."""
        own = "https_proxy" if request.method == "CONNECT" else "http_proxy"
        variable = _variable(own) or _variable("all_proxy")
        if not variable or is_loopback(request.host) or _bypasses(request.host, request.port):
            return None
        text = os.environ[variable].strip()
        with suppress(ValueError):
            url = urlsplit(text if "://" in text else f"http://{text}")
            if url.scheme in _PORTS and url.hostname:
                login = unquote(url.username or ""), unquote(url.password or "")
                address = url.hostname, url.port or _PORTS[url.scheme]
                return Upstream(variable, url.scheme, address, login if any(login) else None)
        raise http.Answer(
            f"502 The host's {variable} cannot be used",
            f"The host's {variable} is not an http://, https:// or socks5:// URL. Correct it, or "
            "unset it.",
        )

    def forwards(self, request: http.Request) -> bool:
        """Whether this goes as one request, since many proxies open no tunnel to port 80."""
        echoes = request.method == "TRACE"  # The answer could hold our password.
        single = request.method != "CONNECT" and request.body_size is not None
        return self._speaks_http and single and not echoes

    def connect(self) -> socket.socket:
        try:
            link = socket.create_connection(self.address, PATIENCE)
        except (OSError, UnicodeError) as error:
            raise self._failure("cannot be reached") from error
        return self._secure(link) if self.scheme == "https" else link

    def open_tunnel(self, link: socket.socket, host: str, port: int) -> bytes:
        """Returns what the far side has sent already."""
        if not self._speaks_http:
            self._open_socks(link, host, port)
            return b""
        target = authority(host, port)
        lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}", *self._authorization()]
        link.sendall(http.encode_head(lines))
        status, _, rest = self._read_answer(link)
        if not 200 <= status < 300:
            raise self._failure(f"answered {status} for {target}")
        return rest

    def forward(self, link: socket.socket, client: socket.socket, request: http.Request) -> None:
        target = f"http://{request.authority}{request.path}"
        link.sendall(request.head(target, *self._authorization()))
        for side in (client, link):
            side.settimeout(None)
        threading.Thread(target=_send_body, args=(client, link, request), daemon=True).start()
        status, rest = 100, b""
        while 100 <= status < 200:
            status, lines, rest = self._read_answer(link, rest)
            # Squid's error pages quote the request, with our password.
            if self.login and http.values(lines, "x-squid-error"):
                raise self._failure(f"answered {status} for {request.authority}")
            client.sendall(http.encode_head(lines))
        client.sendall(rest)
        pump(link, client)

    @property
    def _speaks_http(self) -> bool:
        return self.scheme in ("http", "https")

    def _secure(self, link: socket.socket) -> socket.socket:
        import ssl  # It is slow to load, and few proxies need it.

        from shepherd_ls.runtime.jail.network.tls import Secured

        try:
            return Secured(link, self.address[0])
        except ssl.SSLCertVerificationError as error:
            cure = "If your company has an authority of its own, name its file in SSL_CERT_FILE."
            cause = error.verify_message.rstrip(".")
            raise self._failure(f"has a certificate that is not trusted ({cause})", cure) from error
        except OSError as error:
            cure = "If it is a plain proxy, start its URL with http://."
            raise self._failure("does not answer in TLS", cure) from error

    def _read_answer(self, link: socket.socket, data: bytes = b"") -> tuple[int, list[str], bytes]:
        head = http.read_head(link, data)
        if not head or not (status := re.match(r"HTTP/1\.\d ([0-9]{3})", head[0][0])):
            raise self._failure("gave no HTTP answer")
        if status[1] == "407":
            raise self._unauthorised()
        return int(status[1]), *head

    def _authorization(self) -> list[str]:
        if not self.login:
            return []
        token = base64.b64encode(os.fsencode(":".join(self.login))).decode()
        return [f"Proxy-Authorization: Basic {token}"]

    def _open_socks(self, link: socket.socket, host: str, port: int) -> None:
        """RFC 1928, with the password of RFC 1929."""

        def read(size: int) -> bytes:
            data = b""
            while len(data) < size:
                if not (part := link.recv(size - len(data))):
                    raise self._failure("gave no SOCKS answer")
                data += part
            return data

        link.sendall(b"\5\2\0\2" if self.login else b"\5\1\0")
        method = read(2)[1]
        if method == 2 and self.login:
            link.sendall(b"\1" + b"".join(map(_counted, self.login)))
            method = read(2)[1]
        if method:
            raise self._unauthorised()
        link.sendall(b"\5\1\0\3" + _counted(host) + port.to_bytes(2, "big"))
        _, code, _, kind = read(4)
        if code:
            raise self._failure(f"answered {code} for {authority(host, port)}")
        read(({1: 4, 4: 16}.get(kind) or read(1)[0]) + 2)

    def _unauthorised(self) -> http.Answer:
        return self._failure("refused the login" if self.login else "needs a login in its URL")

    def _failure(self, what: str, cure: str = "Check that variable, and no_proxy.") -> http.Answer:
        words = f"The proxy in the host's {self.variable} {what}"
        return http.Answer(f"502 {words}", f"{words}. {cure}")


def _variable(name: str) -> str | None:
    """The spelling that is set. As for curl, the lower-case one wins, even if it is empty."""
    found = next((each for each in (name, name.upper()) if each in os.environ), None)
    return found if found and os.environ[found].strip() else None


def _bypasses(host: str, port: int) -> bool:
    """`no_proxy` lists `*`, names with all below them, addresses and ranges, each with any port."""
    for entry in re.split(r"[\s,]+", os.environ.get(_variable("no_proxy") or "", "").lower()):
        name = entry.removesuffix(f":{port}").strip("[]").removeprefix("*").strip(".")
        if entry == "*" or (name and f".{host}".endswith(f".{name}")):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False):
                return True
    return False


def _send_body(client: socket.socket, link: socket.socket, request: http.Request) -> None:
    left, data = request.body_size or 0, request.rest
    with suppress(OSError):
        while left > 0:
            if not (data := data or client.recv(1 << 16)):
                link.shutdown(socket.SHUT_RDWR)
                return
            link.sendall(data[:left])
            left, data = left - len(data), b""


def _counted(text: str) -> bytes:
    data = os.fsencode(text)[:255]
    return bytes([len(data)]) + data
