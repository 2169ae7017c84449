"""What a listener hears while a run works. Only steps are stored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from shepherd_ls.runtime.trace.step import Step


@dataclass(frozen=True)
class Text:
    """A piece of the model's answer, as it streams."""

    text: str


@dataclass(frozen=True)
class Thinking:
    """A piece of the model's thinking, as it streams."""

    text: str


@dataclass(frozen=True)
class Output:
    """A piece of a command's output, as it comes."""

    data: bytes


@dataclass(frozen=True)
class Activity:
    """One line on what the run is doing now."""

    text: str
    phase: Literal["snapshot", "model", "tool", "waiting", "stalled", "retrying"] = "model"


Streamed = Text | Thinking | Output | Activity
Event = Step | Streamed
Listener = Callable[[Event], None]
