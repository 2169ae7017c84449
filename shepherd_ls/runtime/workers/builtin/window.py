"""How full the model's window is, and whether a summary would make room.

A summary replaces everything but the opening: the system prompt, the tools and the first message.
Where the opening alone nearly fills the window, summarising would go round in a circle, each time
at a price. The run then uses what room there is, and ends with the true cause.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from shepherd_ls.runtime.errors import LimitError
from shepherd_ls.runtime.providers.blocks import without_images
from shepherd_ls.runtime.providers.provider import Request
from shepherd_ls.runtime.trace.payloads import Compact, Model
from shepherd_ls.runtime.trace.step import Step

_FULL = 0.8


class Window:
    def __init__(self, size: int, chain: Sequence[Step], request: Request) -> None:
        self._size, self._request = size, request
        last, opening = _first_turn(reversed(chain)), _first_turn(chain)
        self.used = 0
        """The last request and its answer in tokens, or 0 if there is nothing to summarise."""
        if isinstance(last, Model) and last.usage:
            counted = sum(last.usage.values())
            self.used = counted or self._characters(len(request.messages)) // 4
        first = opening.usage if opening else {}
        self._first = sum(first.values()) - first.get("output", 0)

    @property
    def is_full(self) -> bool:
        if self.used <= self._size * _FULL:
            return False
        # Halfway through what is left, so that a large opening does not bring a summary each turn.
        return self.used > (self._size if self._is_cramped else (self._opening + self._size) / 2)

    def check_room(self) -> None:
        if self._is_cramped:
            raise LimitError(
                f"The instructions, the tools and the task alone take about {self._opening:,} "
                f"tokens, and `context_tokens` is {self._size:,}, so a summary would make no room. "
                "Raise `context_tokens` if the model has a larger window, and resume. Or start "
                "again with a shorter prompt or AGENTS.md."
            )

    @property
    def _is_cramped(self) -> bool:
        return self._opening > self._size * _FULL

    @property
    def _opening(self) -> int:
        """The first request may have held more than the opening, whose length bounds its share."""
        characters = self._characters(1)
        return min(self._first, characters // 2) or characters // 4

    def _characters(self, messages: int) -> int:
        request = self._request
        said = without_images(request.messages[:messages])
        return len(json.dumps([request.system, request.tools, said]))


def _first_turn(steps: Iterable[Step]) -> Model | Compact | None:
    return next((s.payload for s in steps if isinstance(s.payload, Model | Compact)), None)
