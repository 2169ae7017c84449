"""What a revert does, in words: before it is made, and afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step
from shepherd_ls.runtime.trace.wording import count, some


@dataclass(frozen=True)
class Move:
    """The head's move from `back` to `to`. A revert to `back` takes it back."""

    to: int
    back: int
    left: list[Step]
    regained: list[Step]
    """Steps that an earlier revert had left behind."""

    @staticmethod
    def of(log: Log, to: int, back: int) -> Move:
        before, after = log.chain(back), log.chain(to)
        return Move(to, back, _only_in(before, after), _only_in(after, before))

    @property
    def files(self) -> list[str]:
        return _files([*self.left, *self.regained])

    def words(self, *, done: bool) -> str:
        parts = [
            f"{past if done else future} {count(len(steps), 'step')}"
            + (f", with the changes to {some(files, 5)}." if (files := _files(steps)) else ".")
            for steps, past, future in (
                (self.left, "Took back", "This takes back"),
                (self.regained, "Brought back", "This brings back"),
            )
            if steps
        ]
        if not parts:
            return "No step was taken back." if done else "No step would be taken back."
        return " ".join([*parts, "Your own files stay as they are."])


def last_move(log: Log, to: int) -> Move:
    """The latest revert to that step."""
    made = (s for s in reversed(log.steps()) if isinstance(s.payload, p.Revert) and s.parent == to)
    return Move.of(log, to, next(made).n - 1)


def _only_in(these: Sequence[Step], those: Sequence[Step]) -> list[Step]:
    known, passed_over = {step.n for step in those}, (*p.OUTSIDE, p.Revert)
    return [s for s in these if s.n not in known and not isinstance(s.payload, passed_over)]


def _files(steps: Sequence[Step]) -> list[str]:
    return sorted({path for step in steps for path in step.files})
