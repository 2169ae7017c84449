"""Carrying out an accept or an undo through an editor.

The plan is divided between the editor and the journal. The editor goes first, since it may refuse.
The journal then writes the rest and records the decision. If either fails midway, exactly the
hunks that did arrive are recorded, so that they can be undone.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from shepherd_ls.handlers.apply.edits import Delivery, divide
from shepherd_ls.handlers.apply.sender import Sender, Verb
from shepherd_ls.handlers.apply.turn import Turn
from shepherd_ls.handlers.protocol.wire import off_loop
from shepherd_ls.handlers.state.editor import DID_EDIT
from shepherd_ls.handlers.state.folder import Folder
from shepherd_ls.runtime.errors import ConflictError, ShepherdError
from shepherd_ls.runtime.review.apply.messages import describe, listed
from shepherd_ls.runtime.review.apply.refusals import Conflict, cause_of

if TYPE_CHECKING:
    from shepherd_ls.runtime.review.proposal import FileEdit, Plan
    from shepherd_ls.runtime.run import Run

_PLANS = 5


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
        self._folder, self._run, self._verb = folder, run, verb
        self._editor, self._documents = turn.editor, turn.editor.documents
        self._is_plugin = turn.editor.client.options.writeClosedFiles
        self._sender = Sender(turn, folder, run, verb)
        self._written: list[Path] = []

    async def carry_out(self, make: Callable[[dict[str, str]], Plan]) -> Plan:
        plan, deliveries, writes = await self._plan(make)
        failure = await self._sender.send(deliveries)
        seen = {hunk for hunks in self._sender.arrived.values() for hunk in hunks}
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
            changed = listed(
                [each.edit.path for each, hunks in self._sender.arrived.items() if hunks]
            )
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
        for _ in range(_PLANS):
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

    def _mode_hunks(self, writes: list[FileEdit]) -> set[str]:
        """Those that were the journal's to make, in files that are otherwise the editor's."""
        files = (self._run.proposal.review_file(edit.path) for edit in writes)
        return {each.id for file in files if file for each in file.hunks if each.kind == "mode"}

    def _announce(self) -> None:
        documents = [
            {"uri": self._editor.folders.uri(each.target), "save": each.is_clean}
            for each, hunks in self._sender.arrived.items()
            if each.edits and hunks
        ]
        written = [self._editor.folders.uri(path) for path in self._written]
        if documents or (written and self._is_plugin):
            news = {"run": self._run.id, "documents": documents, "written": written}
            self._editor.notify(DID_EDIT, news)
