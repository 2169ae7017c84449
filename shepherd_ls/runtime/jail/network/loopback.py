"""The user's own servers, for a cell that has a network of its own.

While an allowed port is listened on outside, the host listens on it inside too, and carries each
connection across. So any TCP client works, and where the user runs no server the port is free for
the jail's own, as it would be outside.

A connection to any other port is turned down by the cell's kernel, unseen by the host. To name the
cure, the host holds a raw socket of that network, which is shown the answers to connections.
"""

from __future__ import annotations

import ctypes
import select
import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher.kernel.ports import tcp_listeners
from shepherd_ls.runtime.jail.network.access import Access
from shepherd_ls.runtime.jail.network.connections import PATIENCE, Connections, join
from shepherd_ls.runtime.jail.network.hosts import LOOPBACK

NewSocket = Callable[[int], socket.socket]
"""Makes a TCP socket of that family in the cell's network."""

_MAX_CLIENTS = 256
_TICK = 0.25
_TURNED_DOWN, _ACCEPTED = 0x14, 0x12
"""The TCP flags of the two answers: RST and ACK; SYN and ACK."""
_SO_ATTACH_FILTER = 26


class Loopback:
    def __init__(
        self, access: Access, new_socket: NewSocket, watchers: list[socket.socket]
    ) -> None:
        self._access, self._new_socket, self._watchers = access, new_socket, watchers
        self._connections = Connections(_MAX_CLIENTS)
        self._mutex = threading.Lock()
        self._listeners: dict[tuple[str, int], socket.socket] = {}
        self._closed = False
        for watcher in watchers:
            _show_only_answers(watcher)
        self._wake, woken = socket.socketpair()
        threading.Thread(target=self._serve, args=(woken,), name="loopback", daemon=True).start()

    def refresh(self) -> None:
        """Listen inside on just those allowed ports that are listened on outside."""
        allowed = self._access.refresh(within=_TICK).loopback()
        with self._mutex:
            if self._closed or not (allowed or self._listeners):
                return
            ports = _ports_outside()
            wanted = {place for place in allowed if place[1] in ports}
            before = set(self._listeners)
            for place in before - wanted:
                with self._listeners.pop(place) as listener:
                    listener.shutdown(socket.SHUT_RDWR)  # Else our `poll` would keep it bound.
            for place in wanted - before:
                with suppress(OSError):  # The jail has a server there, or no IPv6, or has ended.
                    self._listeners[place] = self._listen(*place)
            if before != set(self._listeners):
                self._wake.send(b".")

    def note_refusals(self) -> None:
        """Record the connections that were turned down, where outside they would have worked."""
        with self._mutex:
            if self._closed:
                return
            # Of several answers from one port, the last counts.
            answers = dict(each for watcher in self._watchers for each in _answers(watcher))
            outside = _ports_outside() if _TURNED_DOWN in answers.values() else set()
            for port, flags in answers.items():
                if flags == _ACCEPTED and (LOOPBACK[0], port) not in self._listeners:
                    self._access.withdraw(LOOPBACK[0], port)
                elif port in outside and not self._access.allows(LOOPBACK[0], port):
                    self._access.refused_port(LOOPBACK[0], port)

    def close(self) -> None:
        self.note_refusals()
        with self._mutex:
            self._closed = True
            for each in (self._wake, *self._watchers, *self._listeners.values()):
                each.close()
        self._connections.cut()

    def _listen(self, address: str, port: int) -> socket.socket:
        listener = self._new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            listener.listen()
        except OSError:
            listener.close()
            raise
        listener.setblocking(False)
        return listener

    def _serve(self, woken: socket.socket) -> None:
        due = time.monotonic() + _TICK
        with woken:
            while not self._closed:
                with self._mutex:
                    listeners = {each.fileno(): each for each in self._listeners.values()}
                poll = select.poll()
                for fd in (woken.fileno(), *listeners.keys() - {-1}):
                    poll.register(fd, select.POLLIN)
                for fd, _ in poll.poll(_TICK * 1000):
                    if fd in listeners:
                        self._connections.accept(listeners[fd], self._carry)
                    else:
                        woken.recv(4096)
                if time.monotonic() > due:
                    self.refresh()
                    self.note_refusals()
                    due = time.monotonic() + _TICK

    def _carry(self, client: socket.socket) -> None:
        address, port = client.getsockname()[:2]
        # Inside, both addresses answer, so the client will not try the other one itself.
        addresses = dict.fromkeys((address, *LOOPBACK)) if address in LOOPBACK else [address]
        self._access.passed_port(LOOPBACK[0] if address in LOOPBACK else address, port)
        for each in addresses:
            with suppress(OSError):
                with self._connections.held(
                    socket.create_connection((each, port), PATIENCE)
                ) as link:
                    join(client, link)
                return


def _ports_outside() -> set[int]:
    return {port for port, _ in tcp_listeners()}


def _show_only_answers(watcher: socket.socket) -> None:
    """A classic BPF program, so that the kernel copies none of the jail's data to us."""
    # An IPv4 packet comes with its header, whose length varies. An IPv6 one comes without.
    find_tcp = (0xB1, 0, 0, 0) if watcher.family == socket.AF_INET else (0x01, 0, 0, 0)
    program = [
        find_tcp,
        (0x50, 0, 0, 13),  # Load the flags.
        (0x15, 3, 0, _ACCEPTED),
        (0x15, 0, 3, _TURNED_DOWN),
        (0x40, 0, 0, 4),  # Load the sequence number, which is 0 unless a connection was cut.
        (0x15, 0, 1, 0),
        (0x06, 0, 0, 80),  # Keep the headers.
        (0x06, 0, 0, 0),  # Drop it.
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    watcher.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, described)
    watcher.setblocking(False)


def _answers(watcher: socket.socket) -> Iterator[tuple[int, int]]:
    """The port and the flags of each answer that waits."""
    with suppress(BlockingIOError):
        for _ in range(4096):  # The jail may go on connecting for ever.
            packet = watcher.recv(80)
            tcp = packet[4 * (packet[0] & 0xF) :] if watcher.family == socket.AF_INET else packet
            yield int.from_bytes(tcp[:2], "big"), tcp[13]
