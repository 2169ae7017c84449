"""Keeping what the editor shows in step with the runs, the disk and the user's typing."""

from __future__ import annotations

import asyncio
import logging
import time
from contextlib import suppress

from lsprotocol import types

from shepherd_ls.handlers.features import diagnostics, tasks
from shepherd_ls.handlers.protocol.lines import Lines
from shepherd_ls.handlers.protocol.wire import Json
from shepherd_ls.handlers.state.documents import Document, Stamp, stamp
from shepherd_ls.handlers.state.editor import DID_CHANGE_HUNKS, Editor, Shown
from shepherd_ls.handlers.state.folder import Today
from shepherd_ls.handlers.state.watch import Watcher
from shepherd_ls.runtime.store import store_home

_PAUSE = 0.04
"""Work waits this long after a keystroke, so that the editor's own requests go first."""
_LONGEST_WAIT = 0.5
_NEW_STORE_NS = 3_000_000_000

log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._due = asyncio.Event()
        self._typed = 0.0
        self._watcher: Watcher | None = None
        self._stores: Stamp = None
        self._epoch = 0
        self._diagnostics: dict[str, Json] = {}
        self._drawn: dict[str, tuple[Document, list[Shown], list[Json]]] = {}

    def start(self) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._due.set)

        self._watcher = Watcher(wake)
        self._watcher.start()
        self._editor.spawn(self._keep_refreshing())
        self._editor.spawn(self._keep_publishing())
        self._editor.spawn(self._editor.streams.keep_sending())
        self._editor.stale.set()

    def stop(self) -> None:
        if self._watcher:
            self._watcher.stop()

    def typed(self) -> None:
        self._typed = time.monotonic()
        self._editor.stale.set()

    async def _keep_refreshing(self) -> None:
        while await self._due.wait():
            await self._pause(6)  # While the user types, publishing refreshes between keystrokes.
            self._due.clear()
            try:
                self._notice_new_stores()
                await self._editor.refresh()
            except Exception:
                log.exception("Cannot refresh the runs")

    async def _keep_publishing(self) -> None:
        editor = self._editor
        while await editor.stale.wait():
            await self._pause()
            editor.stale.clear()
            try:
                await editor.refresh(is_publishing=True)
                await self._publish()
            except Exception:
                log.exception("Cannot publish the hunks")

    async def _pause(self, scale: int = 1) -> None:
        limit = time.monotonic() + scale * _LONGEST_WAIT
        while (wait := min(self._typed + scale * _PAUSE, limit) - time.monotonic()) > 0:
            await asyncio.sleep(wait)

    def _notice_new_stores(self) -> None:
        """A new store may make another folder the nearest with runs."""
        now = stamp(store_home())
        # A store's database comes a moment after its folder.
        if now != self._stores or (now and abs(time.time_ns() - now[2]) < _NEW_STORE_NS):
            self._stores = now
            self._editor.folders.search_again()
        if self._watcher:
            self._watcher.watch([each.signals for each in self._editor.folders if each.has_store])

    async def _publish(self) -> None:
        editor, hints, epoch = self._editor, self._editor.client.options.hints, self._editor.epoch
        today = Today(editor.documents.held())
        documents = [(each, await editor.shown(each, today)) for each in editor.documents]
        drawn = {each.seen.run.id for _, shown in documents for each in shown if each.hunks}
        found = diagnostics.in_closed_files(editor) if hints else {}
        versions = {}
        for document, shown in documents:
            lines = Lines(document.text, editor.client)
            versions[document.uri] = document.version
            found[document.uri] = [
                *self._draw(document, shown, lines),
                *(diagnostics.notices(editor, document, lines, drawn) if hints else ()),
                *await tasks.problems(document, lines),
            ]
        self._drawn = {uri: each for uri, each in self._drawn.items() if uri in versions}
        for uri in self._diagnostics.keys() | found.keys():
            self._send(uri, found.get(uri, []), versions.get(uri))
        if epoch != self._epoch and editor.client.lens_refresh and editor.client.options.lenses:
            editor.server.workspace_code_lens_refresh(None)
        self._epoch = epoch

    def _draw(self, document: Document, shown: list[Shown], lines: Lines) -> list[Json]:
        """Send the document's hunks if they are new. Gives their diagnostics."""
        before = self._drawn.get(document.uri)
        if before and before[:2] == (document, shown):
            return before[2]
        runs = [each.to_json() for each in shown if each.hunks]
        if runs or (before and any(each.hunks for each in before[1])):
            hunks = {"uri": document.uri, "version": document.version, "runs": runs}
            self._editor.notify(DID_CHANGE_HUNKS, hunks)
        found = diagnostics.in_document(shown, lines) if self._editor.client.options.hints else []
        self._drawn[document.uri] = document, shown, found
        return found

    def _send(self, uri: str, found: list[Json], version: int | None) -> None:
        params: Json = {"uri": uri, "diagnostics": found}
        # Helix drops what is meant for an older version, and an empty list is sent only once.
        if found and version is not None:
            params["version"] = version
        before = self._diagnostics.pop(uri, {"uri": uri, "diagnostics": []})
        if params != before:
            self._editor.notify(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params)
        if found:
            self._diagnostics[uri] = params
