"""Sending the editor its part of an accept or an undo: check before, confirm after.

No editor applies a workspace edit atomically, and some say yes to one that they skipped. So a
hunk counts as arrived only once it is seen in a buffer or on the disk. A plugin's word is good,
and an edit that it refuses because the user typed is merged with the typing and sent again.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from shepherd_ls.handlers.apply.edits import Change, Delivery, follow_typing
from shepherd_ls.handlers.apply.textedits import as_loaded, reads_as
from shepherd_ls.handlers.apply.turn import Turn
from shepherd_ls.handlers.protocol.wire import off_loop
from shepherd_ls.handlers.state.documents import stamp
from shepherd_ls.handlers.state.folder import Folder

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

Verb = Literal["accept", "undo"]

_TRIES = 8
_CHANGE_SECONDS = 2.0
"""How long an applied edit may take to come back as `didChange`. Editors hold those back."""
_LEFTOVER_SECONDS = 0.3


class Sender:
    def __init__(self, turn: Turn, folder: Folder, run: Run, verb: Verb) -> None:
        self._turn, self._folder, self._run, self._verb = turn, folder, run, verb
        self._editor, self._documents = turn.editor, turn.editor.documents
        self._is_plugin = turn.editor.client.options.writeClosedFiles
        self.arrived: dict[Delivery, set[str]] = {}
        """The hunks seen so far of each delivery that was sent."""

    async def send(self, deliveries: list[Delivery]) -> str | None:
        """Gives what went wrong, as a sentence. Nothing more is sent after that."""
        for batch in self._batches(deliveries):
            if failure := await self._deliver(batch):
                return failure
        return None

    def _batches(self, deliveries: list[Delivery]) -> list[list[Delivery]]:
        """One edit; or, for a client that checks only an edit's first version, one per version."""
        client = self._editor.client
        versioned = [each for each in deliveries if each.document and each.edits]
        rest = [each for each in deliveries if each not in versioned]
        if client.checks_every_version or not client.versioned_edits or len(versioned) < 2:
            return [versioned + rest] if deliveries else []
        return [*([each] for each in versioned[:-1]), [versioned[-1], *rest]]

    async def _deliver(self, batch: list[Delivery], tries: int = _TRIES) -> str | None:
        """Gives what went wrong, as a sentence."""
        held = self._documents.held()
        for each in batch:
            moved = not each.document and stamp(each.source) != each.stamp
            if (now := held.get(each.source)) and now is not each.document:
                moved = not follow_typing(each, now, self._folder, self._editor.client)
            if moved or now is not each.document:
                return f"{each.edit.source} changed just now."
        uri = self._editor.folders.uri
        changes = [each.changes(uri(each.source), uri(each.target)) for each in batch]
        made = _make_folders(batch)
        result = await self._apply([change for each in changes for change in each])
        applied, count = result.applied, 0
        for each, own in zip(batch, changes, strict=True):
            count += len(own)
            kept = self._editor.client.keeps_edits_before_a_failure
            if applied or (kept and count <= (result.failed_change or 0)):
                self._take_on_trust(each)
        if not applied and self._is_plugin and tries and await self._met_typing(batch):
            return await self._deliver(batch, tries - 1)
        missing = await self._confirm(batch, _CHANGE_SECONDS if applied else _LEFTOVER_SECONDS)
        if applied and self._is_plugin:  # The user typed over it before we could see it.
            for each in (each for each in missing if each.edits and not each.operation):
                self.arrived[each], each.is_clean = set(each.edit.hunks), False
            missing = [each for each in missing if self.arrived[each] != set(each.edit.hunks)]
        if not missing:
            return None
        await self._clear_away(missing, made)
        if applied:
            return f"The editor skipped or altered the edit to {missing[0].edit.source}."
        reason = " ".join((result.failure_reason or "it gave no reason").split()).rstrip(".")
        return f"The editor refused the edit to {missing[0].edit.source}: {reason}."

    async def _apply(self, changes: list[Change]) -> types.ApplyWorkspaceEditResult:
        if self._editor.client.versioned_edits:
            edit = types.WorkspaceEdit(document_changes=changes)
        else:
            texts = [each for each in changes if isinstance(each, types.TextDocumentEdit)]
            edit = types.WorkspaceEdit(
                {
                    each.text_document.uri: [e for e in each.edits if isinstance(e, types.TextEdit)]
                    for each in texts
                }
            )
        params = types.ApplyWorkspaceEditParams(edit, f"Shepherd: {self._verb}")
        try:
            reply = self._editor.server.workspace_apply_edit_async(params)
            return await self._turn.wait_for_editor(reply, self._verb)
        except JsonRpcException as error:
            return types.ApplyWorkspaceEditResult(False, error.message)

    async def _met_typing(self, batch: list[Delivery]) -> bool:
        """Whether a refused edit is worth sending anew. A plugin checks versions first."""
        deadline = time.monotonic() + _LEFTOVER_SECONDS
        while all(self._documents.opened(each.source) is each.document for each in batch):
            if (left := deadline - time.monotonic()) <= 0:
                return False
            await self._documents.next_change(left)
        return not any(each.operation and _is_in_place(each) for each in batch)

    def _take_on_trust(self, delivery: Delivery) -> None:
        """A buffer that the client never opens to us can only be known by the client's word."""
        documents, text = self._documents, delivery.text
        if text is None or documents.opened(delivery.target) or not _is_in_place(delivery):
            return
        if (old := documents.opened(delivery.source)) and not reads_as(old.text, text):
            return
        documents.forget(delivery.source)
        if not _is_saved(delivery.target, text):
            uri = self._editor.folders.uri(delivery.target)
            documents.assume(uri, delivery.target, text, is_ours=delivery.is_clean)

    async def _confirm(self, batch: list[Delivery], seconds: float) -> list[Delivery]:
        """Wait for the deliveries to show. Gives those that did not, or only in part."""
        deadline, missing = time.monotonic() + seconds, batch
        while True:
            if any(map(self._is_midway, missing)):
                await self._documents.next_change(_CHANGE_SECONDS / 2)
            for each in missing:
                self.arrived[each] = await self._seen(each)
            missing = [each for each in missing if self.arrived[each] != set(each.edit.hunks)]
            if not missing or (left := deadline - time.monotonic()) <= 0:
                return missing
            await self._documents.next_change(min(left, 0.1))

    def _is_midway(self, delivery: Delivery) -> bool:
        """Neovim edits the last lines in two changes, and reports a blank line in between."""
        now, text = self._documents.opened(delivery.target), delivery.text or ""
        if now is None or now is delivery.document or not text.endswith("\n"):
            return False
        return now.text in (text + "\n", text + "\r\n")

    async def _seen(self, delivery: Delivery) -> set[str]:
        documents, wanted = self._documents, set(delivery.edit.hunks)
        now = documents.holding(delivery.target) or documents.holding(delivery.source)
        if _is_in_place(delivery):
            if delivery.text is None or not delivery.edits:
                whole = True
            elif now is None:
                whole = _is_saved(delivery.target, delivery.text)
            else:
                whole = now is not delivery.document and reads_as(now.text, delivery.text)
            if whole:
                if now and delivery.edits and delivery.is_clean:
                    documents.amend(now, ours=now.text)
                self._leave_behind(delivery)
                return wanted
        if now is delivery.document and stamp(delivery.source) == delivery.stamp:
            return set()
        # The user typed on, or the editor did only a part: ask the text about each hunk.
        buffers = self._editor.buffers(self._folder)
        file = await off_loop(self._run.proposal.review_file, delivery.edit.source, buffers)
        goal = "accepted" if self._verb == "accept" else "pending"
        hunks = file.hunks if file else ()
        seen = wanted & {each.id for each in hunks if each.state == goal}
        modes = {each.id for each in hunks if each.kind == "mode"}  # The journal's, which is next.
        delivery.is_clean = delivery.is_clean and not seen
        return wanted if wanted <= seen | modes else seen

    def _leave_behind(self, delivery: Delivery) -> None:
        if delivery.operation in ("delete", "rename"):
            self._documents.forget(delivery.source)
            if kept := self._documents.opened(delivery.source):
                self._documents.amend(kept, deleted=True)

    async def _clear_away(self, missing: list[Delivery], made: list[Path]) -> None:
        """Take back the empty files and folders that a failed edit leaves."""
        uri, held = self._editor.folders.uri, self._documents.held()
        empty: list[Change] = [
            types.DeleteFile(uri(each.target))
            for each in missing
            if each.operation == "create"
            and (found := stamp(each.target))
            and found[1] == 0
            and not (each.target in held and held[each.target].text.strip())
        ]
        if empty and "delete" in self._editor.client.file_operations:
            await self._apply(empty)
        for folder in reversed(made):
            with suppress(OSError):
                folder.rmdir()


def _is_in_place(delivery: Delivery) -> bool:
    """Whether the disk shows the delivery's file operation."""
    gone = delivery.operation not in ("rename", "delete") or not os.path.lexists(delivery.source)
    there = delivery.operation not in ("rename", "create") or os.path.lexists(delivery.target)
    return gone and there


def _is_saved(path: Path, text: str) -> bool:
    try:
        return path.is_file() and as_loaded(path.read_bytes()) == text
    except OSError:
        return False


def _make_folders(batch: list[Delivery]) -> list[Path]:
    """Helix cannot rename into a folder that is not there yet."""
    made = []
    for each in batch:
        for folder in reversed(each.target.parents) if each.operation == "rename" else ():
            if not os.path.lexists(folder):
                with suppress(OSError):
                    folder.mkdir()
                    made.append(folder)
    return made
