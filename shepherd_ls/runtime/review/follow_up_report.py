"""What a resumed agent is told about the review and about the user's own work."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.cut import FileChange, Hunk
from shepherd_ls.runtime.review.hunks.text import Codec, bare, split_lines
from shepherd_ls.runtime.review.hunks.view import HunkState
from shepherd_ls.runtime.review.merge.file_status import FileStatus
from shepherd_ls.runtime.review.merge.files import Files
from shepherd_ls.runtime.review.merge.status import ReviewStatus

_ITEMS = 30
_HEADINGS: dict[HunkState, tuple[str, int]] = {
    "accepted": ("The user accepted these changes; they are now part of the project:", 0),
    "discarded": ("The user discarded these; they are gone. Redo one only if asked:", 8),
    "conflict": (
        "These clashed with the user's edits and were dropped. Redo any still needed:",
        60,
    ),
    "pending": ("These are still in your files and await review:", 0),
}
"""Each state's heading, and how many lines of a hunk's diff go with it."""


def report(
    layer_store: LayerStore, status: ReviewStatus, states: Mapping[str, HunkState], today: Snapshot
) -> str:
    hunks = [(change, hunk) for change in status.changeset.files for hunk in change.hunks]
    sections = []
    for state, (heading, lines) in _HEADINGS.items():
        items = [
            _item(change, hunk, lines, _whereabouts(status, change))
            for change, hunk in hunks
            if states[hunk.id] == state
        ]
        sections.append(_section(heading, items))
    comments = [
        _item(change, hunk, 20) + "".join(f"\n  Comment: {text}" for text in said)
        for change, hunk in hunks
        if (said := status.decisions.comments.get(hunk.id))
    ]
    sections.append(_section("The user commented on these:", comments, len(comments)))
    edits = list(_user_edits(layer_store, status, states, today))
    sections.append(_section("Since your last turn, these changed in the project:", edits))
    return "\n\n".join(section for section in sections if section)


def amendment(path: str, old: Content | None, new: Content | None, *, undone: bool) -> str:
    """What the agent is told of a change that the user made to its proposal."""
    what = "took back their edit of" if undone else "edited"
    words = f"The user {what} your version of {path}. Your files have that change; keep it."
    shown = old and new and old.is_text and new.is_text
    return words + (_excerpt(_diff(old, new), 60) if old and new and shown else "")


def on_redo(change: FileChange, hunk: Hunk, comment: str) -> str:
    """The prompt with which an agent goes on from just before the step that made a hunk."""
    return (
        f"{comment}\n\nThat is about this change of yours, which was taken back with all that "
        f"came after it. Do the work again from there.\n{_item(change, hunk, 60)}"
    )


def _section(heading: str, items: list[str], limit: int = _ITEMS) -> str:
    more = [f"- and {len(items) - limit} more"] if len(items) > limit else []
    return "\n".join([heading, *items[:limit], *more]) if items else ""


def _whereabouts(status: ReviewStatus, change: FileChange) -> str:
    if (location := status.location(change)) not in (change.source, change.path):
        return f", in a file that the user moved to {location}"
    guess = status.guess(change)
    return f", in a file that the user deleted or moved to {guess}" if guess else ""


def _item(change: FileChange, hunk: Hunk, limit: int, more: str = "") -> str:
    line = f":{hunk.edit.new_start + 1}" if hunk.kind == "text" else ""
    title = f"- {change.path}{line} (hunk {hunk.id}, {hunk.summary}){more}"
    if not limit:
        return title
    old, new = hunk.shown
    return title + _excerpt([*(f"-{x}" for x in old), *(f"+{x}" for x in new)], limit)


def _excerpt(lines: list[str], limit: int) -> str:
    more = [f"[{len(lines) - limit} more lines]"] if len(lines) > limit else []
    return "".join(f"\n    {line[:200]}" for line in (*lines[:limit], *more))


def _user_edits(
    layer_store: LayerStore, status: ReviewStatus, states: Mapping[str, HunkState], today: Snapshot
) -> Iterator[str]:
    """How today's files differ from the run's base with the accepted hunks."""
    accepted = {hunk for hunk, state in states.items() if state == "accepted"}
    expected: dict[str, Content | None] = {}
    for file in status.changeset.files:
        pristine = Files({file.source: file.old})
        if any(hunk.id in accepted for hunk in file.hunks) and (
            edit := FileStatus(file, pristine).switch(accepted, "new")
        ):
            expected |= {edit.source: None} | {edit.path: edit.after}
    for count, change in enumerate(changes(layer_store, status.changeset.base, today).files):
        old, new = (entry and Content.of(layer_store, entry) for entry in (change.old, change.new))
        old = expected.get(change.path, old)
        if old and new and old.data != new.data:
            shown = old.is_text and new.is_text and count < _ITEMS + len(expected)
            yield f"- {change.path} (edited)" + (_excerpt(_diff(old, new), 20) if shown else "")
        elif bool(old) != bool(new):
            yield f"- {change.path} ({'added' if new else 'deleted'})"


def _diff(old: Content, new: Content) -> list[str]:
    from shepherd_ls.runtime.review.patch.write import unified

    sides = (split_lines(Codec.detect(each.data).decode(each.data).encode()) for each in (old, new))
    before, after = sides
    return [bare(line).decode() for line in unified(before, after, context=0)]
