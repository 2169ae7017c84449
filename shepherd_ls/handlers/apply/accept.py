"""Carrying out an accept or an undo through an editor: check before, confirm after.

No editor applies a workspace edit atomically, and some say yes to one that they skipped. So a
hunk is recorded only once it is seen in a buffer or on the disk.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from shepherd_ls.handlers.apply.edits import Change, Delivery, divide, follow_typing
from shepherd_ls.handlers.apply.textedits import as_loaded, reads_as
from shepherd_ls.handlers.apply.turn import Turn
from shepherd_ls.handlers.protocol.wire import off_loop
from shepherd_ls.handlers.state.documents import stamp
from shepherd_ls.handlers.state.editor import DID_EDIT
from shepherd_ls.handlers.state.folder import Folder
from shepherd_ls.runtime.errors import ConflictError, ShepherdError
from shepherd_ls.runtime.review.apply.messages import describe, listed
from shepherd_ls.runtime.review.apply.refusals import Conflict, cause_of

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.proposal import FileEdit, Plan
    from shepherd_ls.runtime.run import Run

Verb = Literal["accept", "undo"]

_TRIES = 8
_CHANGE_SECONDS = 2.0
"""How long an applied edit may take to come back as `didChange`. Editors hold those back."""
_LEFTOVER_SECONDS = 0.3


async def carry_out(
    turn: Turn, folder: Folder, run: Run, verb: Verb, make: Callable[[dict[str, str]], Plan]
) -> Plan:
    """Gives what was done."""
    editor = turn.editor
    try:
        await off_loop(folder.report, editor.documents.held())
        return await _Settlement(turn, folder, run, verb).carry_out(make)
    finally:
        # Other processes must know of the unsaved buffers at once.
        await off_loop(folder.report, editor.documents.held())
        editor.stale.set()


class _Settlement:
    def __init__(self, turn: Turn, folder: Folder, run: Run, verb: Verb) -> None:
        self._turn, self._folder, self._run, self._verb = turn, folder, run, verb
        self._editor, self._documents = turn.editor, turn.editor.documents
        self._is_plugin = turn.editor.client.options.writeClosedFiles
        self._arrived: dict[Delivery, set[str]] = {}
        """The hunks seen so far of each delivery that was sent."""
        self._written: list[Path] = []

    async def carry_out(self, make: Callable[[dict[str, str]], Plan]) -> Plan:
        plan, deliveries, writes = await self._plan(make)
        failure = None
        for batch in self._batches(deliveries):
            if failure := await self._deliver(batch):
                break
        seen = {hunk for hunks in self._arrived.values() for hunk in hunks}
        try:
            if not failure:
                try:
                    return await self._write(plan, writes)
                except ShepherdError as error:
                    if not seen:
                        raise
                    failure = cause_of(error)
            seen -= await off_loop(self._mode_hunks, writes)
            done = await off_loop(self._run.proposal.commit, plan, write=(), only=seen)
        except ShepherdError as error:
            if not seen:
                raise
            changed = listed([each.edit.path for each, hunks in self._arrived.items() if hunks])
            raise ConflictError(
                f"The editor changed {changed}, but that is not recorded, so only the editor's "
                f"own undo takes it back. {cause_of(error)}"
            ) from error
        finally:
            self._announce()
        outcome = f"Nothing was {'accepted' if self._verb == 'accept' else 'undone'}."
        if seen:
            outcome = f"Only {len(seen)} of {len(plan.hunks)} hunks arrived. {describe(done)}"
        raise Conflict(failure, f"Look at the text, then {self._verb} again.", outcome)

    async def _plan(
        self, make: Callable[[dict[str, str]], Plan]
    ) -> tuple[Plan, list[Delivery], list[FileEdit]]:
        """Plan again if a file was opened or closed meanwhile. Typing is followed later."""
        for _ in range(_TRIES):
            held = self._documents.held()
            plan = await off_loop(make, self._folder.buffers(held))
            parts = await off_loop(divide, plan, self._folder, held, self._editor.client)
            now = self._documents.held()
            typed_in = {each.source for each in parts[0] if each.document and each.source in now}
            moved = {path for path in {*held, *now} if held.get(path) is not now.get(path)}
            names = {self._folder.relative(path) for path in moved - typed_in}
            if all(names.isdisjoint((edit.source, edit.path)) for edit in plan.edits):
                return plan, *parts
        raise Conflict("The text keeps changing.", f"Try to {self._verb} again.")

    async def _write(self, plan: Plan, writes: list[FileEdit]) -> Plan:
        """The journal's part, which records the whole decision."""
        held, folder = self._documents.held(), self._folder
        paths = [
            folder.path(path)
            for edit in writes
            if edit.old_path
            or not (edit.before and edit.after)
            or edit.before.data != edit.after.data
            for path in {edit.source, edit.path}
        ]
        under = [held[p] for p in paths if self._is_plugin and p in held and not held[p].deleted]
        for document in under:
            if folder.is_unsaved(document):
                cause = f"{folder.relative(document.path)} changed just now."
                raise Conflict(cause, f"Try to {self._verb} again.")
        async with self._editor.refreshing:
            done = await off_loop(self._run.proposal.commit, plan, write=writes)
            for document in under:
                self._documents.amend(document, outdated=True)
        self._written = paths
        return done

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
        result = await self._send([change for each in changes for change in each])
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
                self._arrived[each], each.is_clean = set(each.edit.hunks), False
            missing = [each for each in missing if self._arrived[each] != set(each.edit.hunks)]
        if not missing:
            return None
        await self._clear_away(missing, made)
        if applied:
            return f"The editor skipped or altered the edit to {missing[0].edit.source}."
        reason = " ".join((result.failure_reason or "it gave no reason").split()).rstrip(".")
        return f"The editor refused the edit to {missing[0].edit.source}: {reason}."

    async def _send(self, changes: list[Change]) -> types.ApplyWorkspaceEditResult:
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
                self._arrived[each] = await self._seen(each)
            missing = [each for each in missing if self._arrived[each] != set(each.edit.hunks)]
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
        held = documents.held()
        now = held.get(delivery.target) or held.get(delivery.source)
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
        buffers = self._folder.buffers(held)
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
            await self._send(empty)
        for folder in reversed(made):
            with suppress(OSError):
                folder.rmdir()

    def _mode_hunks(self, writes: list[FileEdit]) -> set[str]:
        """Those that were the journal's to make, in files that are otherwise the editor's."""
        files = (self._run.proposal.review_file(edit.path) for edit in writes)
        return {each.id for file in files if file for each in file.hunks if each.kind == "mode"}

    def _announce(self) -> None:
        documents = [
            {"uri": self._editor.folders.uri(each.target), "save": each.is_clean}
            for each, hunks in self._arrived.items()
            if each.edits and hunks
        ]
        written = [self._editor.folders.uri(path) for path in self._written]
        if documents or (written and self._is_plugin):
            news = {"run": self._run.id, "documents": documents, "written": written}
            self._editor.notify(DID_EDIT, news)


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
