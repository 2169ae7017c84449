"""A program that lives beside a jail's commands, and talks to the host on its standard streams."""

from __future__ import annotations

import socket
from dataclasses import dataclass

from shepherd_ls.runtime.jail.output import Bounded


@dataclass(frozen=True)
class Program:
    """It is paused for each checkpoint, and ends when the jail closes or changes state."""

    pid: int
    """As the jail knows it."""
    line: socket.socket
    """Its standard input and output. It ends when the program does, and the caller closes it."""
    errors: Bounded
    """What it has written to standard error."""
