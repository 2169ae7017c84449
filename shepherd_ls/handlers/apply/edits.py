"""Dividing a plan between the editor, which can undo its part, and the journal."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from lsprotocol import types

from shepherd_ls.handlers.apply.textedits import Inexact, as_loaded, changed_text, text_edits
from shepherd_ls.handlers.protocol.client import Client
from shepherd_ls.handlers.state.documents import Document, Stamp, real, stamp
from shepherd_ls.handlers.state.folder import Folder, Held
from shepherd_ls.runtime.review.apply.refusals import Conflict, Unwritable
from shepherd_ls.runtime.review.apply.three_way import merged
from shepherd_ls.runtime.review.hunks.text import from_buffer, sole_ending
from shepherd_ls.runtime.review.proposal import Content, FileEdit, Plan

Operation = Literal["create", "rename", "delete"]
Change = types.TextDocumentEdit | types.CreateFile | types.RenameFile | types.DeleteFile


@dataclass(eq=False)
class Delivery:
    """What the editor is to do to one file."""

    edit: FileEdit
    source: Path
    target: Path
    document: Document | None
    stamp: Stamp
    operation: Operation | None = None
    text: str | None = None
    """What its buffer holds afterwards, if it has one."""
    edits: list[types.TextEdit] = field(default_factory=list)
    is_clean: bool = True
    """Its buffer held no unsaved work of the user's."""

    def changes(self, source: str, target: str) -> list[Change]:
        """Text goes before a rename, while the document still has the version that we know."""
        version = self.document.version if self.document else None
        named = types.OptionalVersionedTextDocumentIdentifier(source, version)
        text: list[Change] = [types.TextDocumentEdit(named, self.edits)] if self.edits else []
        match self.operation:
            case "create":
                return [types.CreateFile(target), *text]
            case "rename":
                return [*text, types.RenameFile(source, target)]
            case "delete":
                return [types.DeleteFile(source)]
        return text


def divide(
    plan: Plan, folder: Folder, held: Held, client: Client
) -> tuple[list[Delivery], list[FileEdit]]:
    """Raises, before anything is done, if a change to an open document cannot be made exactly."""
    deliveries, writes = [], []
    for edit in plan.edits:
        source, target = folder.path(edit.source), folder.path(edit.path)
        delivery = Delivery(edit, source, target, held.get(source), stamp(source))
        if edit.old_path and (other := held.get(target)) and not other.deleted:
            raise _refusal(edit.path, "another file is to take its name")
        if _returns(delivery):
            writes.append(edit)
            continue
        if delivery.document:
            try:
                writes += _for_open(delivery, delivery.document, folder, client)
            except Inexact as reason:
                if not (client.options.writeClosedFiles and _is_saved(delivery, folder)):
                    raise _refusal(edit.source, str(reason)) from None
                writes.append(edit)  # The editor loads it again, and no work is lost.
                continue
        elif client.options.writeClosedFiles or not _for_closed(delivery, client):
            writes.append(edit)
            continue
        if delivery.operation or delivery.edits:
            deliveries.append(delivery)
    return deliveries, writes


def follow_typing(delivery: Delivery, document: Document, folder: Folder, client: Client) -> bool:
    """Make the delivery fit a newer text of its buffer. False if the typing is in the way."""
    edit, before, after = delivery.edit, delivery.edit.before, delivery.edit.after
    if not (before and after and delivery.document):
        return False
    typed = replace(before, data=from_buffer(before.data, document.text))
    if (goal := merged(edit.path, before, after, typed)) is None:
        return False
    delivery.edit, delivery.document = replace(edit, before=typed, after=goal), document
    with suppress(Inexact):
        _for_open(delivery, document, folder, client)
        return True
    return False


def _is_saved(delivery: Delivery, folder: Folder) -> bool:
    return delivery.document is not None and not folder.is_unsaved(delivery.document)


def _returns(delivery: Delivery) -> bool:
    """Whether it puts back, under a buffer that outlived its deletion, that buffer's own file."""
    document, after = delivery.document, delivery.edit.after
    if not (document and document.deleted and after and delivery.stamp is None):
        return False
    return from_buffer(after.data, document.text) == after.data


def _for_open(
    delivery: Delivery, document: Document, folder: Folder, client: Client
) -> list[FileEdit]:
    """Fill in the delivery. Gives what is left for the journal, which changes no text."""
    edit, before, after = delivery.edit, delivery.edit.before, delivery.edit.after
    delivery.is_clean = document.text == document.ours or not folder.is_unsaved(document)
    if any(each and each.link for each in (before, after)):
        raise Inexact("a link is involved")
    if after is None and not delivery.is_clean:
        cause = f"{edit.source} has unsaved changes, so it is not deleted."
        raise Conflict(cause, "Save or close it first.")
    left = []
    if after is None and delivery.stamp:
        delivery.operation = "delete"
    elif after is None:
        delivery.text = ""
    elif before is None and not after.data:
        left.append(edit)
    else:
        was = before or Content(b"", after.mode & ~0o111)
        unchanged = was.data == after.data
        text = document.text
        delivery.text = text if unchanged else changed_text(text, was.data, after.data)
        delivery.operation = "rename" if edit.old_path else None
        if not delivery.stamp and (edit.old_path or was.mode != after.mode):
            raise Inexact("it is not on the disk yet")
        if was.mode != after.mode:
            left.append(FileEdit(edit.path, None, was, replace(was, mode=after.mode), edit.hunks))
    if delivery.text is not None:
        delivery.edits = text_edits(document.text, delivery.text, client)
    if (delivery.edits or delivery.operation) and not client.applies_edits:
        raise Inexact("this editor takes no edits")
    if delivery.operation and not _can_operate(delivery, client):
        raise Inexact(f"this editor cannot {delivery.operation} it")
    return left


def _for_closed(delivery: Delivery, client: Client) -> bool:
    """Fill in the delivery, if the editor would end up with exactly the planned file."""
    edit, before, after = delivery.edit, delivery.edit.before, delivery.edit.after
    if not client.applies_edits or any(each and each.link for each in (before, after)):
        return False
    if before is None or after is None or edit.old_path:
        delivery.operation = "rename" if edit.old_path else "create" if after else "delete"
        if not _can_operate(delivery, client):
            return False
    if after is None:
        return True
    before = before or Content(b"", after.mode if after.mode in (0o644, 0o664) else 0o644)
    if before.mode != after.mode:
        return False
    if before.data == after.data:
        return True
    text, goal = as_loaded(before.data), as_loaded(after.data)
    writable = before.mode & 0o200
    if (
        text is not None
        and goal
        and writable
        and sole_ending(before.data) == sole_ending(after.data)
    ):
        with suppress(Inexact):
            delivery.text = changed_text(text, before.data, after.data)
            delivery.edits = text_edits(text, delivery.text, client)
    return bool(delivery.edits) and _has_uri(delivery)


def _can_operate(delivery: Delivery, client: Client) -> bool:
    """Editors truncate, skip or overwrite what is in the way, and follow links."""
    if delivery.operation not in client.file_operations or not _has_uri(delivery):
        return False
    if delivery.operation == "delete":
        return True
    above = next(each for each in delivery.target.parents if os.path.lexists(each))
    return not os.path.lexists(delivery.target) and above.is_dir()


def _has_uri(delivery: Delivery) -> bool:
    """Whether a URI leads every editor to these very paths."""
    return all(
        real(path) == path and str(path).isprintable() and "\\" not in str(path)
        for path in (delivery.source, delivery.target)
    )


def _refusal(path: str, reason: str) -> Unwritable:
    cause = f"{path} is open, and an edit cannot carry this change: {reason}."
    return Unwritable(cause, "Save and close it, then try again.")
