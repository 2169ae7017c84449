"""All that the server knows of its editor. Only the event loop changes it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Coroutine
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from shepherd_ls.handlers.protocol.client import Client
from shepherd_ls.handlers.protocol.lines import Lines
from shepherd_ls.handlers.protocol.wire import Json, off_loop
from shepherd_ls.handlers.protocol.wording import ending, one_line
from shepherd_ls.handlers.state.documents import Document, Documents
from shepherd_ls.handlers.state.folder import OPEN, Folder, Seen, Today
from shepherd_ls.handlers.state.folders import Folders
from shepherd_ls.handlers.state.streams import Streams
from shepherd_ls.runtime.errors import ShepherdError

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.proposal import FileReview, HunkReview
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.summary import Summary

DID_CHANGE_RUN = "shepherd/didChangeRun"
DID_CHANGE_HUNKS = "shepherd/didChangeHunks"
DID_EDIT = "shepherd/didEdit"
DID_REMOVE_RUNS = "shepherd/didRemoveRuns"
DID_STREAM = "shepherd/didStream"

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Shown:
    """One run's view of one document."""

    seen: Seen
    file: FileReview

    @cached_property
    def hunks(self) -> list[HunkReview]:
        """Those that still await the user."""
        return [each for each in self.file.hunks if each.state in OPEN]

    def is_whole(self, hunk: HunkReview) -> bool:
        """Whether the hunk is about the file rather than about some of its lines."""
        return hunk.kind != "text" or self.file.change in ("added", "deleted")

    def at(self, lines: Lines, first: int, last: int) -> list[HunkReview]:
        """The hunks on these lines, then those about the whole file."""
        spans = ((each, lines.shown(each.start, each.end)) for each in self.hunks)
        placed = [
            each
            for each, (start, end) in spans
            if start <= last and first <= end and not self.is_whole(each)
        ]
        return placed + [each for each in self.hunks if self.is_whole(each)]

    def to_json(self) -> Json:
        return {
            "run": self.seen.run.id,
            "title": self.seen.summary.title,
            **self.file.to_json(),
            "hunks": [each.to_json(lines=True) for each in self.hunks],
        }


class Editor:
    def __init__(self, server: LanguageServer) -> None:
        self.server = server
        self.since = time.time()
        self.client = Client()
        self.documents = Documents()
        self.folders = Folders(self.documents)
        self.streams = Streams(lambda params: self.notify(DID_STREAM, params))
        self.settling = asyncio.Lock()
        """Held through an accept, a discard or an undo, so that each sees the last one's text."""
        self.stale = asyncio.Event()
        """Set when what the editor shows may be out of date."""
        self.epoch = 0
        """Grows when hunks may have changed for any reason but typing."""
        self.refreshing = asyncio.Lock()
        """Also held while the journal writes: a refresh of half-written files would be wasted."""
        self._shown: dict[str, tuple[Document, object, asyncio.Future[list[Shown]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._complaints: set[str] = set()

    def notify(self, method: str, params: Json) -> None:
        self.server.protocol.notify(method, params)

    def say(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.server.window_show_message(types.ShowMessageParams(kind, one_line(message, 600)))

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()

    def buffers(self, folder: Folder) -> dict[str, str]:
        return folder.buffers(self.documents.held())

    async def describe(self, folder: Folder, run: Run) -> Json:
        """A run's JSON as it is now."""
        return self.located(folder, await off_loop(folder.describe, run, self.documents.held()))

    def located(self, folder: Folder, run: Summary) -> Json:
        """A run's JSON, with the URIs by which the client knows its folder and its files."""
        shown = run.to_json() | {"folder": self.folders.uri(folder.root)}
        for file in (*shown["files"], *shown["earlier"]):
            file["uri"] = self.file_uri(folder, file["location"])
        return shown

    def file_uri(self, folder: Folder, location: str) -> str:
        return self.folders.uri(folder.path(location))

    async def refresh(self, *, is_publishing: bool = False) -> None:
        """Bring every folder's runs up to date, and announce those that changed.

        What the editor shows is then `stale`, unless the caller is about to publish it anyway.
        """
        async with self.refreshing:
            await self.folders.search()
            for folder in self.folders:
                if folder.has_store or folder.is_behind:
                    has_changed = await self._refresh(folder)
                    if has_changed and not is_publishing:
                        self.stale.set()

    async def catch_up(self) -> None:
        """Make sure that an answer covers what any process did before the request."""
        if self.folders.unsearched() or any(each.is_behind for each in self.folders):
            await asyncio.shield(self.refresh())

    async def catch_up_briefly(self) -> None:
        """Like `catch_up`, but a keystroke does not wait for the latest steps of live runs."""
        if self.folders.unsearched() or any(each.has_notable_change for each in self.folders):
            await asyncio.shield(self.refresh())

    async def shown(self, document: Document, today: Today | None = None) -> list[Shown]:
        """Every followed run's review of the document, worked out once per version.

        A caller that asks about many documents gives the same `today` each time.
        """
        touching = [
            (folder, seen, name)
            for folder in self.folders
            for name in [folder.relative(document.path)]
            for seen in folder.followed
            if name in seen.paths and not seen.summary.attempt_of
        ]
        if not touching:
            self._shown.pop(document.uri, None)
            return []
        inputs = [(seen.run, seen.mark, seen.paths, seen.disk) for _, seen, _ in touching]
        cached = self._shown.get(document.uri)
        if not cached or cached[:2] != (document, inputs):
            today = today or Today(self.documents.held())
            if document.version is None:
                return await off_loop(review, touching, today)
            cached = document, inputs, off_loop(review, touching, today.including(document))
            self._shown[document.uri] = cached
        return await asyncio.shield(cached[2])

    def forget(self, uri: str) -> None:
        self._shown.pop(uri, None)

    def around(self, document: Document) -> list[tuple[Folder, Seen]]:
        """The followed runs of the workspaces that hold the document."""
        return [
            (folder, seen)
            for folder in self.folders
            if document.path.is_relative_to(folder.root)
            for seen in folder.followed
            if seen.summary.waiting or not seen.summary.attempt_of
        ]

    async def _refresh(self, folder: Folder) -> bool:
        """True if any run has come, changed or gone."""
        known = set(folder.seen)
        try:
            changed = await off_loop(folder.refresh, self.documents.held())
        except (ShepherdError, OSError) as error:
            if str(error) not in self._complaints:
                self._complaints.add(str(error))
                self.say(str(error), types.MessageType.Error)
            return False
        for notice in folder.take_notices():
            self.say(notice, types.MessageType.Warning)
        if gone := known - folder.seen.keys():
            self.notify(DID_REMOVE_RUNS, {"runs": sorted(gone)})
        if known != folder.seen.keys():
            self.epoch += 1
        self.streams.forget_all_but({run for each in self.folders for run in each.seen})
        for old, new in changed:
            await self.streams.follow(new.run.log, new.summary)
            if not old or (old.mark, old.paths, old.disk) != (new.mark, new.paths, new.disk):
                self.epoch += 1
            if old is None and new.summary.updated < self.since:
                continue
            if old and (old.mark, old.paths, old.states) == (new.mark, new.paths, new.states):
                continue
            self.notify(DID_CHANGE_RUN, self.located(folder, new.summary))
            ended = not new.active and (old is None or old.active)
            if ended and self.client.options.hints and not new.summary.attempt_of:
                failed = new.summary.status == "failed"
                kind = types.MessageType.Error if failed else types.MessageType.Info
                self.say(ending(new.summary), kind)
        return bool(changed or gone)


def review(touching: list[tuple[Folder, Seen, str]], today: Today) -> list[Shown]:
    """Each run's review of the file that it knows by that name, if the file is there today."""
    found = []
    for folder, seen, name in touching:
        try:
            file = seen.run.proposal.review_file(
                name, today.of(folder), as_last_read=not seen.active
            )
        except ShepherdError as error:
            log.warning("Cannot review %s in run %s: %s", name, seen.run.id, error)
            continue
        if file and file.location == name:
            found.append(Shown(seen, file))
    return found
