"""One file as it is today and as accepting its open hunks would leave it."""

from __future__ import annotations

from typing import NamedTuple

from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import FileChange
from shepherd_ls.runtime.review.hunks.lines import lines_of
from shepherd_ls.runtime.review.hunks.view import FileReview
from shepherd_ls.runtime.review.merge.status import ReviewStatus


class Preview(NamedTuple):
    file: FileReview
    current: Content | None
    proposed: Content | None
    spans: dict[str, range]
    """The lines of each pending or conflicting hunk in `proposed`."""


def preview(
    status: ReviewStatus, change: FileChange, file: FileReview, *, conflicts: bool
) -> Preview:
    """With `conflicts`, the agent's lines take the place of the user's there too."""
    found = status.files.read(file.location)
    current = found if isinstance(found, Content) else None
    file_status, cut = status.file_status(change), {hunk.id: hunk for hunk in change.hunks}
    waiting = [hunk for hunk in file.hunks if hunk.state in ("pending", "conflict")]
    shown = {
        hunk.id
        for hunk in waiting
        if hunk.state == "pending" or (conflicts and file_status.can_switch(cut[hunk.id], "theirs"))
    }

    def with_hunks(ids: set[str]) -> Content | None:
        edit = file_status.switch(ids, "new", "theirs") if ids else None
        return edit.after if edit else current

    def length(content: Content | None) -> int:
        return len(lines_of(change.codec(content.data).unwrap(content.data))) if content else 0

    spans: dict[str, range] = {}
    regions: dict[tuple[int, int], range] = {}
    shift = 0
    for hunk in waiting:
        place, size = (hunk.start, hunk.end), hunk.end - hunk.start
        if hunk.kind != "text":
            spans[hunk.id] = range(len(hunk.new) if hunk.id in shown else size)
        elif hunk.id in shown and not (current and current.is_text):  # It is made anew.
            spans[hunk.id] = range(hunk.new_start, hunk.new_start + len(hunk.new))
        elif hunk.state == "conflict" and place in regions:
            spans[hunk.id] = regions[place]
        else:
            grown = len(hunk.new) - size if hunk.id in shown else 0
            if hunk.state == "conflict" and hunk.id in shown:
                # The user's whole edit gives way, with every hunk that it overlaps.
                group = {
                    h.id for h in waiting if h.state == "conflict" and (h.start, h.end) == place
                }
                grown = length(with_hunks(group & shown)) - length(current)
            spans[hunk.id] = range(hunk.start + shift, hunk.end + shift + grown)
            regions |= {place: spans[hunk.id]} if hunk.state == "conflict" else {}
            shift += grown
    return Preview(file, current, with_hunks(shown), spans)
