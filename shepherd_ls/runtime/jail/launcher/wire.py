"""Messages between the host and the launcher: JSON with descriptors attached."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress

TYPE_CHECKING = False  # Importing `typing` would add a third to the launcher's start.
if TYPE_CHECKING:
    from typing import Any

    Message = dict[str, Any]


def send(peer: socket.socket, message: Message, fds: Sequence[int] = ()) -> None:
    body = json.dumps(message).encode()
    data = len(body).to_bytes(4, "big") + body
    sent = socket.send_fds(peer, [data], fds) if fds else 0
    if sent < len(data):
        peer.sendall(data[sent:])


def acknowledge(fd: int) -> None:
    """Say, through a socket that came with a message, that it has arrived."""
    with socket.socket(fileno=os.dup(fd)) as peer, suppress(ConnectionError):
        send(peer, {})


def receive(peer: socket.socket) -> tuple[Message, list[int]]:
    """Raises EOFError once the other side is gone, or has sent what is no message."""
    try:
        header, fds, _, _ = socket.recv_fds(peer, 4, 16)
        for fd in fds:
            os.set_inheritable(fd, False)
        header += _exactly(peer, 4 - len(header))
        message = json.loads(_exactly(peer, int.from_bytes(header, "big")))
    except (ConnectionError, ValueError, RecursionError) as error:
        raise EOFError from error
    if not isinstance(message, dict):
        raise EOFError
    return message, fds


def _exactly(peer: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        # `recv` sets aside all that it is asked for, so the size alone is not believed.
        if not (part := peer.recv(min(size - len(data), 1 << 18))):
            raise EOFError
        data += part
    return bytes(data)
