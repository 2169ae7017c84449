"""Making one change to a file in another version of it, by the rules that place hunks."""

from __future__ import annotations

from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import FileChange
from shepherd_ls.runtime.review.merge.file_status import FileStatus
from shepherd_ls.runtime.review.merge.files import Files


def merged(path: str, old: Content, new: Content, onto: Content | None) -> Content | None:
    """`onto` with the changes from `old` to `new`. None if they do not merge."""
    if onto == old or old == new:
        return new if onto == old else onto
    change = FileChange(path, None, old, new)
    file_status = FileStatus(change, Files({path: onto}))
    if not all(map(file_status.can_switch, change.hunks)):
        return None
    edit = file_status.switch({hunk.id for hunk in change.hunks}, "new")
    return edit.after if edit else onto
