"""The connections that the host carries for a jail: a thread for each, and an end to all."""

from __future__ import annotations

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

PATIENCE = 30
"""How long a server may take to answer a connection."""


class Connections:
    def __init__(self, most: int) -> None:
        self._mutex = threading.Lock()
        self._open: set[socket.socket] = set()
        self._room = threading.Semaphore(most)

    def accept(self, listener: socket.socket, attend: Callable[[socket.socket], None]) -> None:
        """Take one waiting client, unless there are too many; it then stays in the queue."""
        if not self._room.acquire(timeout=0.1):
            return
        try:
            client = listener.accept()[0]
        except OSError:
            self._room.release()
        else:
            threading.Thread(target=self._attend, args=(client, attend), daemon=True).start()

    @contextmanager
    def held(self, connection: socket.socket) -> Iterator[socket.socket]:
        with self._mutex:
            self._open.add(connection)
        try:
            yield connection
        finally:
            with self._mutex:
                self._open.remove(connection)
                connection.close()

    def cut(self) -> None:
        with self._mutex:
            for each in self._open:
                with suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    def _attend(self, client: socket.socket, attend: Callable[[socket.socket], None]) -> None:
        try:
            with suppress(OSError), self.held(client):
                attend(client)
        finally:
            self._room.release()


def join(client: socket.socket, server: socket.socket) -> None:
    """Copy both ways until both sides are done."""
    for side in (client, server):
        side.settimeout(None)
        # Else a request that comes in two pieces would wait 40 ms for an acknowledgement.
        side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    upload = threading.Thread(target=pump, args=(client, server), daemon=True)
    upload.start()
    pump(server, client)
    upload.join()


def pump(source: socket.socket, sink: socket.socket) -> None:
    how = socket.SHUT_WR
    try:
        while data := source.recv(1 << 16):
            sink.sendall(data)
    except OSError:
        how = socket.SHUT_RDWR
    with suppress(OSError):
        sink.shutdown(how)
