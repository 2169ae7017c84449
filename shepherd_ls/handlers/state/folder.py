"""One workspace as the server follows it. Its methods block, so they run off the event loop."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from shepherd_ls.handlers.state.documents import Document, Stamp, stamp
from shepherd_ls.runtime.errors import RunGone, StoreError
from shepherd_ls.runtime.store import Store

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.hunks.view import FileReview
    from shepherd_ls.runtime.review.merge.files import LiveFiles
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.summary import Summary
    from shepherd_ls.runtime.tasks.discovery import TaskInfo
    from shepherd_ls.runtime.workspace import Workspace

Held = Mapping[Path, Document]
_Inputs = tuple[tuple[Stamp, ...], tuple[Document | None, ...]]
"""Of a run's paths: their stamps on the disk, and their open documents."""
ACTIVE = ("running", "waiting")
OPEN = ("pending", "conflict")

_SETTLED_RUNS = 8
"""How many fully settled runs are still followed, since an editor's undo can reopen them."""
_CLOCK_TICK_NS = 20_000_000
_relative = lru_cache(maxsize=1 << 14)(os.path.relpath)
"""Every open document is named again for each question."""
_UNSURE = (0, 0, 0, 0)
"""A stamp that no file has, so that the next look finds a change."""


@dataclass(frozen=True, eq=False)
class Seen:
    """A run as last seen, and all that its summary was made from."""

    run: Run
    summary: Summary
    mark: tuple[object, ...]
    paths: frozenset[str]
    disk: tuple[Stamp, ...]
    buffers: tuple[Document | None, ...]

    @property
    def active(self) -> bool:
        return self.summary.active

    @cached_property
    def states(self) -> list[tuple[str, str]]:
        return [(each.id, each.state) for file in self.summary.files for each in file.hunks]

    @cached_property
    def can_undo(self) -> bool:
        return any(state not in OPEN for _, state in self.states)

    @cached_property
    def open_files(self) -> list[FileReview]:
        files = self.summary.files
        return [file for file in files if any(each.state in OPEN for each in file.hunks)]


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.anchors: set[str] = set()
        """The client's folders through which it was found. It is closed with the last."""
        self.seen: dict[str, Seen] = {}
        self.followed: list[Seen] = []
        """The runs that may have something to show, newest first."""
        self._store = Store(root)
        self.signals = self._store.path / "signals"
        self._signal: Stamp = None
        self._notable: Stamp = None
        self._workspace: Workspace | None = None
        self._mutex = threading.Lock()
        self._unsaved: dict[Path, tuple[Document, Stamp, bool]] = {}

    @property
    def workspace(self) -> Workspace:
        import shepherd_ls as sp

        with self._mutex:
            self._workspace = self._workspace or sp.open(self.root)
            return self._workspace

    @property
    def has_store(self) -> bool:
        return self._store.exists

    @property
    def is_behind(self) -> bool:
        """Whether any process changed a run since the last refresh. One `stat`."""
        return stamp(self.signals / "changed") != self._signal

    @property
    def has_notable_change(self) -> bool:
        """Whether more has changed than that live runs went on."""
        return self.is_behind and not (
            self._notable and stamp(self.signals / "news") == self._notable
        )

    def tasks(self) -> list[TaskInfo]:
        return self.workspace.tasks()

    def take_notices(self) -> list[str]:
        from shepherd_ls.runtime.review.apply import notices

        return notices.take(self._store)

    def close(self) -> None:
        if workspace := self._workspace:
            self._report({})
            workspace.close()

    def path(self, relative: str) -> Path:
        return Path(os.path.normpath(self.root / relative))

    def relative(self, path: Path) -> str:
        """The name that proposals use for a file. A task may be bound to a folder anywhere."""
        return _relative(path, self.root)

    def documents(self, held: Held) -> dict[str, Document]:
        return {self.relative(path): each for path, each in held.items() if each.stands_for_a_file}

    def buffers(self, held: Held) -> dict[str, str]:
        return {name: each.text for name, each in self.documents(held).items()}

    def has_lost_a_file(self, seen: Seen) -> bool:
        """Whether one of the run's files has gone from the disk since it was seen."""
        known = zip(seen.paths, seen.disk, strict=False)
        return any(then and not os.path.lexists(f"{self.root}/{path}") for path, then in known)

    def is_unsaved(self, document: Document) -> bool:
        from shepherd_ls.runtime.review.hunks.text import from_buffer

        now = stamp(document.path)
        known = self._unsaved.get(document.path)
        if known and known[:2] == (document, now):
            return known[2]
        try:
            disk = document.path.read_bytes() if document.path.is_file() else None
        except OSError:
            return True
        unsaved = document.stands_for_a_file and from_buffer(disk, document.text) != disk
        self._unsaved[document.path] = document, now, unsaved
        return unsaved

    def describe(self, run: Run, held: Held) -> Summary:
        # A buffer that our last report calls unsaved, and that is now gone, would pass for
        # another editor's.
        self.report(held)
        return run.summary(self.buffers(held))

    def report(self, held: Held) -> None:
        """Tell other processes which files are unsaved here."""
        self._report(self.documents(held))

    def refresh(self, held: Held) -> list[tuple[Seen | None, Seen]]:
        """Look at whatever may have changed. Gives each such run, before and after."""
        notable, signal = (_lasting(stamp(self.signals / name)) for name in ("news", "changed"))
        behind = self.is_behind
        if not self.has_store:
            self._signal, self.seen, self.followed = signal and _UNSURE, {}, []
            return []
        documents = self.documents(held)
        self._report(documents)
        runs = self.workspace.runs() if behind else [each.run for each in self.seen.values()]
        followed = {each.run.id for each in self.followed}
        seen, today = {}, Today(held).of(self)
        stamps = cache(lambda path: stamp(self.root / path))

        def inputs(paths: frozenset[str]) -> _Inputs:
            return tuple(map(stamps, paths)), tuple(map(documents.get, paths))

        for run in runs:
            with suppress(RunGone):
                seen[run.id] = self._look(run, inputs, today, behind, run.id in followed)
        changed = [
            (self.seen.get(k), now) for k, now in seen.items() if now is not self.seen.get(k)
        ]
        if changed or len(seen) != len(self.seen):
            self.seen, self.followed = seen, _worth_following(list(seen.values()))
        self._signal, self._notable = signal, notable
        return changed

    def _look(
        self,
        run: Run,
        inputs: Callable[[frozenset[str]], _Inputs],
        today: LiveFiles,
        behind: bool,
        followed: bool,
    ) -> Seen:
        old = self.seen.get(run.id)
        if old and not behind and not old.active:
            mark = old.mark
        else:
            record = run.log.record()
            activity = run.activity if record.status in ACTIVE else ""
            mark = record.status, record.head, record.updated, activity
        if (
            old
            and mark == old.mark
            and (not followed or inputs(old.paths) == (old.disk, old.buffers))
        ):
            return old
        # Stamps come first, so that a write during the review shows next time.
        same = old if old and mark == old.mark else None
        paths = same.paths if same else _paths(lambda: run.proposal.paths)
        disk, buffers = inputs(paths)
        summary = _summary(run, today, same.summary if same else None)
        if (found := _paths(lambda: run.proposal.paths_as_last_read)) != paths:
            paths, disk, buffers = found, (), ()
        return Seen(run, summary, mark, paths, disk, buffers)

    def _report(self, documents: dict[str, Document]) -> None:
        from shepherd_ls.runtime.review.merge.unsaved import report_open

        report = {name: self.is_unsaved(each) for name, each in documents.items()}
        report_open(self.workspace.store, report)
        paths = {each.path for each in documents.values()}
        self._unsaved = {k: v for k, v in self._unsaved.copy().items() if k in paths}


class Today:
    """The files of each folder as they are now, for one question to any number of runs."""

    def __init__(self, held: Held) -> None:
        self._held = held
        self._files: dict[Folder, LiveFiles] = {}

    def including(self, document: Document) -> Today:
        if self._held.get(document.path) is document:
            return self
        return Today({**self._held, document.path: document})

    def of(self, folder: Folder) -> LiveFiles:
        if folder not in self._files:
            from shepherd_ls.runtime.review.merge.files import LiveFiles

            self._files[folder] = LiveFiles(folder.workspace.store, folder.buffers(self._held))
        return self._files[folder]


def _lasting(signal: Stamp) -> Stamp:
    """Spoiled if one more write in this tick of the clock would leave the same stamp."""
    return _UNSURE if signal and 0 <= time.time_ns() - signal[2] < _CLOCK_TICK_NS else signal


def _summary(run: Run, today: LiveFiles, before: Summary | None) -> Summary:
    """`before` is given if only the user's files have changed since, as after a keystroke."""
    from shepherd_ls.runtime.summary import reviewed_again

    if before:
        with suppress(StoreError):  # A new summary reports the damage.
            return reviewed_again(before, run.proposal, today)
    return run.summary(today.buffers)


def _paths(read: Callable[[], set[str]]) -> frozenset[str]:
    with suppress(StoreError):  # The run's summary reports the damage.
        return frozenset(read())
    return frozenset()


def _worth_following(runs: list[Seen]) -> list[Seen]:
    settled = [each for each in runs if not each.active and not each.open_files]
    settled.sort(key=lambda each: (bool(each.paths), each.summary.updated), reverse=True)
    resting = set(settled[_SETTLED_RUNS:])
    return [each for each in runs if each not in resting]
