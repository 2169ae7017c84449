"""A run's proposal as of one step, worked out once and shared between threads."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import NamedTuple

from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.cut import Changeset
from shepherd_ls.runtime.review.merge.decisions import Decisions
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step


class Head(NamedTuple):
    """A run's proposal as of its last step. A run with no steps yet has an empty one."""

    step: Step | None
    changeset: Changeset
    decisions: Decisions


class Heads:
    def __init__(self, log: Log, layer_store: LayerStore) -> None:
        self.log = log
        self.layer_store = layer_store
        self._mutex = threading.Lock()
        self._head = Head(None, Changeset(layer_store, Snapshot(()), Snapshot(())), Decisions(()))

    def last_read(self) -> Head:
        """The latest, as it was when that was last asked for."""
        return self._head if self._head.step else self.latest()

    def latest(self) -> Head:
        with self._mutex:
            step, known = self.log.head(), self._head
            if step and (known.step is None or known.step.n != step.n):
                steps = self.log.steps()
                self._head = Head(steps[-1], self._changeset(steps[-1]), Decisions(steps))
            return self._head

    def at(self, n: int) -> Head:
        """The proposal of an earlier step, with all that was decided about it up to now."""
        steps = self.log.steps()
        return Head(steps[n], self._changeset(steps[n]), Decisions(steps, n))

    def cut(self, base: Snapshot, snapshot: Snapshot) -> Changeset:
        earlier = self._head.changeset
        return Changeset(self.layer_store, base, snapshot, earlier, structured=self._structured)

    @cached_property
    def _structured(self) -> bool:
        return self.log.record().details.structured_hunks

    def _changeset(self, step: Step) -> Changeset:
        known = self._head
        if known.step and known.step.state[:2] == step.state[:2]:
            return known.changeset
        with self.log.held():
            base, snapshot = map(self.layer_store.require, self.log.snapshots(step))
            return self.cut(base, snapshot)
