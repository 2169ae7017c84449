"""Taking accepted hunks out of one file again.

Usually they are switched back in today's text. Where that would not give the user's bytes, as
after a conflict was overridden, the accept *keeps* its whole edit in its step, and the undo
reverses that.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from shepherd_ls.runtime.review.apply.clash import Clash, cannot_undo
from shepherd_ls.runtime.review.hunks.content import Content, FileEdit
from shepherd_ls.runtime.review.hunks.cut import FileChange
from shepherd_ls.runtime.review.merge.file_status import FileStatus
from shepherd_ls.runtime.review.merge.files import Files
from shepherd_ls.runtime.review.merge.status import ReviewStatus
from shepherd_ls.runtime.store import digest
from shepherd_ls.runtime.trace.payloads import Json


def switch_back(file_status: FileStatus, ids: Collection[str]) -> FileEdit | None:
    ids = set(ids)
    for hunk in file_status.change.hunks:
        if hunk.id in ids and not file_status.can_switch(hunk):
            raise cannot_undo(Clash.of(file_status, hunk, undoing=True))
    return file_status.switch(ids, "old")


def keep(status: ReviewStatus, edit: FileEdit) -> Json | None:
    """The whole edit, unless an undo right after it would give the same bytes back anyway."""
    change = status.changeset.by_hunk[edit.hunks[0]]
    file_status = status.file_status(change)
    accepted = {*file_status.accepted, *edit.hunks}
    after = FileStatus(change, Files({edit.path: edit.after}), accepted, moved=lambda _: edit.path)
    if all(after.spots[hunk].side == "new" for hunk in edit.hunks):
        back = after.switch(edit.hunks, "old")
        if back and (back.path, back.after) == (edit.source, edit.before):
            return None
    forced = edit.before and any(file_status.spots[hunk].side is None for hunk in edit.hunks)
    return {
        "hunks": list(edit.hunks),
        "path": edit.path,
        "old_path": edit.old_path,
        "before": _pack(edit.before),
        "after": _pack(edit.after),
        "digest": digest(edit.before.data) if forced and edit.before else None,
    }


def restore(status: ReviewStatus, kept: Json) -> FileEdit | None:
    """Undo a kept edit by treating it as a proposal of its own, wholly accepted."""
    before, after = _unpack(kept["before"]), _unpack(kept["after"])
    change = FileChange(kept["path"], kept["old_path"], before, after)
    ids = {hunk.id for hunk in change.hunks}
    if not ids or before == after:
        return None
    original = status.changeset.by_hunk[kept["hunks"][0]]
    file_status = FileStatus(change, status.files, ids, moved=lambda _: status.moved(original))
    file_status.guess = status.guess(original)
    edit = switch_back(file_status, ids)
    return replace(edit, after=before) if edit and edit.before == after else edit


def _pack(content: Content | None) -> list[Any] | None:
    if content is None:
        return None
    return [base64.b64encode(zlib.compress(content.data)).decode(), content.mode, content.link]


def _unpack(packed: list[Any] | None) -> Content | None:
    return Content(zlib.decompress(base64.b64decode(packed[0])), *packed[1:]) if packed else None
