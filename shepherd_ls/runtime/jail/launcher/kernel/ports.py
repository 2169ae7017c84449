"""Which TCP ports of this process's network are listened on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress


def tcp_listeners() -> Iterator[tuple[int, int]]:
    """The port and the inode of each listening socket."""
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}", "rb") as file:
            next(file)
            for fields in map(bytes.split, file):
                if fields[3] != b"0A":  # Listeners come first.
                    break
                yield int(fields[1][-4:], 16), int(fields[9])
