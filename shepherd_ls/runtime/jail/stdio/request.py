"""What a caller asks for when it attaches a command of the user's to live streams."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

Sink = Callable[[bytes], None]


class Terminal(Protocol):
    """The caller's side of a terminal. The command gets a pty of its own that follows this one."""

    @property
    def env(self) -> Mapping[str, str]:
        """`TERM`, and whatever else describes it."""

    def size(self) -> tuple[int, int]:
        """Its rows and columns at this moment."""

    def attached(self, pty: int) -> AbstractContextManager[object]:
        """Entered just before the command starts on `pty`, and left after its last output."""


@dataclass(frozen=True)
class Stdio:
    """No descriptor of the caller's enters the jail, where it could be reopened for writing."""

    input: bytes | int = b""
    """The command's whole input, or a descriptor whose data is passed on as it comes."""
    on_error: Sink | None = None
    """Takes standard error. Without it, that stays in order with standard output."""
    terminal: Terminal | None = None
    folder: str = "."
    """Where the command starts, relative to the workspace."""
    env: Mapping[str, str] = field(default_factory=dict)
    on_refusal: Callable[[str], None] | None = None
    """Is told at once, in a sentence with the cure, of a host that the command was refused."""

    @staticmethod
    def of(stdin: bytes | Stdio) -> Stdio:
        return stdin if isinstance(stdin, Stdio) else Stdio(stdin)

    @property
    def brings_input(self) -> bool:
        """Whether there may be more to read than `/dev/null` or an idle keyboard gives."""
        if self.terminal or isinstance(self.input, bytes):
            return bool(self.terminal or self.input)
        return not stat.S_ISCHR(os.fstat(self.input).st_mode)

    def environment(self, usual: Mapping[str, str]) -> dict[str, str]:
        if self.terminal is None:
            return {**usual, **self.env}
        kept = {name: value for name, value in usual.items() if _UNATTENDED.get(name) != value}
        return {**kept, **self.terminal.env, **self.env}


_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true"}
"""Variables that keep programs from waiting for a person. At a terminal there is one."""
