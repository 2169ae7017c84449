"""A TLS connection to a company's proxy.

The standard library's own socket cannot be read and written by two threads, nor closed one way, and
a tunnel needs both. So this one encrypts in memory, under a lock that no wait holds.
"""

from __future__ import annotations

import socket
import ssl
import threading
from contextlib import suppress
from typing import Any


class Secured(socket.socket):
    """One thread may receive while another sends."""

    def __init__(self, link: socket.socket, host: str) -> None:
        """It takes `link` over. The proxy's certificate is checked against the system's."""
        timeout = link.gettimeout()
        super().__init__(fileno=link.detach())
        self.settimeout(timeout)
        self._mutex = threading.Lock()
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._plain = bytearray()
        self._has_ended = False
        try:
            context = ssl.create_default_context()
            self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
            self._shake_hands()
        except BaseException:
            self.close()
            raise

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        while not (self._plain or self._has_ended):
            self._has_ended = not (data := super().recv(1 << 16))
            self._decrypt(data)
        data = bytes(self._plain[:size])
        del self._plain[:size]
        return data

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        with self._mutex:
            self._tls.write(data)
        self._flush()

    def shutdown(self, how: int, /) -> None:
        if how == socket.SHUT_WR:
            with self._mutex, suppress(ssl.SSLWantReadError):
                self._tls.unwrap()
            self._flush()
        super().shutdown(how)

    def _shake_hands(self) -> None:
        while True:
            with suppress(ssl.SSLWantReadError):
                self._tls.do_handshake()
                break
            self._flush()
            if not (data := super().recv(1 << 16)):
                raise ConnectionResetError
            self._incoming.write(data)
        self._flush()
        self._decrypt(b"")

    def _decrypt(self, data: bytes) -> None:
        """All that has come, since `unwrap` would fail on a record that is still unread."""
        with self._mutex, suppress(ssl.SSLWantReadError):
            self._incoming.write(data)
            with suppress(ssl.SSLZeroReturnError):
                while part := self._tls.read(1 << 16):
                    self._plain += part
            self._has_ended = True

    def _flush(self) -> None:
        with self._mutex:
            data = self._outgoing.read()
        super().sendall(data)
