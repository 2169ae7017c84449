"""Dropping settled runs: when the user asks, and by itself by age and size."""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from shepherd_ls.runtime.errors import RunGone, UsageError
from shepherd_ls.runtime.jail.clone import pool
from shepherd_ls.runtime.layers.freeze import compact
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.apply import journal
from shepherd_ls.runtime.run import Run
from shepherd_ls.runtime.storage.marks import Marks
from shepherd_ls.runtime.storage.retention import Reason, Retention, inherits
from shepherd_ls.runtime.storage.sweep import sweep
from shepherd_ls.runtime.store import Lock
from shepherd_ls.runtime.trace.log import Log, Record

DAY = 86_400
_READING = 5


@dataclass(frozen=True)
class Collected:
    dropped: tuple[str, ...] = ()
    kept: dict[str, Reason] = field(default_factory=dict)
    freed: int = 0
    """Bytes. Of a dry run, an estimate."""
    deferred: bool = False
    """Work in progress kept some of the space from being freed until later."""


@dataclass(frozen=True)
class Terms:
    """A settled run goes if it passes either limit; with neither, in any case."""

    older_than_days: float | None = None
    max_bytes: int | None = None
    everything: bool = False
    only: frozenset[str] | None = None
    """The runs that the user clears. An accept's undo is no reason to keep one of them."""

    def __post_init__(self) -> None:
        for name, value in (("age", self.older_than_days), ("size", self.max_bytes)):
            if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise UsageError(f"The {name} should be a number, 0 or more, not {value!r:.40}.")
        if self.everything and not self.unlimited:
            raise UsageError("Everything has no limit. Leave out the age and the size.")

    @property
    def unlimited(self) -> bool:
        return self.older_than_days is None and self.max_bytes is None

    def is_old(self, moment: float) -> bool:
        days = self.older_than_days
        return days is not None and time.time() - moment >= days * DAY


class Collection:
    """One pass over a store. Making it chooses the runs, and changes nothing."""

    def __init__(self, layer_store: LayerStore, runs: Sequence[Run], terms: Terms) -> None:
        self._layer_store = layer_store
        self._store = layer_store.store
        self._terms = terms
        self._marks = Marks(layer_store.store)
        self._retention = Retention(runs, everything=terms.everything, cleared=terms.only)
        self._records = self._retention.records
        self._named = {run: self._marks.of_run(run) for run in self._records}
        self._sizes = dict(self._store.query("SELECT id, bytes FROM layers"))
        self._holders = Counter(self._marks.of_frozen())
        for names in self._named.values():
            self._holders.update(names)
        self._left = sum(size for layer, size in self._sizes.items() if self._holders[layer])
        self._chosen: dict[str, None] = {}
        self._kept: dict[str, Reason] = {}
        for record in sorted(self._records.values(), key=lambda record: record.updated):
            self._consider(record)

    def preview(self) -> Collected:
        return Collected(tuple(self._chosen), self._kept, sum(self._sizes.values()) - self._left)

    def carry_out(self) -> Collected:
        bases = self._marks.of_bases()
        dropped, made = [], set[str]()
        for run in self._chosen:
            if self._drop(self._records[run]):
                dropped.append(run)
                made |= self._named[run]
            else:
                self._kept[run] = "needed"
        self._store.announce()
        if self._terms.unlimited or self._terms.is_old(self._pool_used()):
            pool.drain(self._store)
        idle = sweep(self._layer_store, self._marks, made - bases)
        # Only now, since it takes room before it gives any, and the disk may have been full.
        if compact(self._layer_store):
            idle = sweep(self._layer_store, self._marks, ())
        return Collected(tuple(dropped), self._kept, deferred=not idle)

    def _consider(self, record: Record) -> None:
        terms = self._terms
        over = terms.max_bytes is not None and self._left > terms.max_bytes
        spared = terms.only is not None and record.id not in terms.only
        if spared or not (terms.unlimited or over or terms.is_old(record.updated)):
            self._kept[record.id] = "within limits"
        elif reason := self._retention.reason(record.id):
            self._kept[record.id] = reason
        else:
            self._kept[record.id] = "needed"
            self._release(record)

    def _release(self, record: Record | None) -> None:
        """Choose a settled run once its forks are chosen, then the parents that waited for it."""
        while record and all(heir in self._chosen for heir in self._retention.heirs(record.id)):
            if self._kept.get(record.id) != "needed" or self._retention.reason(record.id):
                return
            del self._kept[record.id]
            self._chosen[record.id] = None
            self._holders.subtract(names := self._named[record.id])
            self._left -= sum(self._sizes.get(name, 0) for name in names if not self._holders[name])
            record = self._records.get(record.parent or "")

    def _drop(self, record: Record) -> bool:
        """Unless anyone is using the run, or has changed or forked it since it was judged."""
        store, log = self._store, Log(self._store, record.id)
        with journal.exclusive(store):
            if not (unused := self._unused(log.id)):
                return False
            with unused:
                if not (owner := log.own()):
                    return False
                with owner, store.transaction() as db:
                    children = db.execute("SELECT id FROM runs WHERE parent = ?", (log.id,))
                    heirs = (Log(store, child).record() for (child,) in children.fetchall())
                    try:
                        if log.record().updated != record.updated or any(map(inherits, heirs)):
                            return False
                    except RunGone:  # Another collection was quicker.
                        return True
                    db.execute("DELETE FROM runs WHERE id = ?", (log.id,))
                    db.execute("DELETE FROM steps WHERE run = ?", (log.id,))
                    db.execute("DELETE FROM mail WHERE run = ?", (log.id,))
        return True

    def _unused(self, run: str) -> Lock | None:
        """An editor reads a run for a moment after each change, which must not foil its user."""
        patience = time.monotonic() + (_READING if self._terms.only else 0)
        while not (lock := self._store.try_lock(f"use-{run}")) and time.monotonic() < patience:
            time.sleep(0.02)
        return lock

    def _pool_used(self) -> float:
        folders = self._store.path.glob("folders/*")
        return max(map(os.path.getmtime, folders), default=time.time())
