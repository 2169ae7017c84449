"""How one file's hunks stand in today's files, and the edit that switches some of them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal

from shepherd_ls.runtime.review.hunks.content import Content, FileEdit
from shepherd_ls.runtime.review.hunks.cut import FileChange, Hunk
from shepherd_ls.runtime.review.hunks.diff import Lines, diff, split_lines
from shepherd_ls.runtime.review.hunks.lines import joined, lines_of
from shepherd_ls.runtime.review.hunks.placement import (
    Anchor,
    Placement,
    Side,
    Spot,
    join,
    marked,
    place,
)
from shepherd_ls.runtime.review.hunks.text import Codec, bare, ending, sole_ending
from shepherd_ls.runtime.review.merge.files import Files, Found, Obstacle

Resolve = Literal["clean", "theirs", "markers"]

UNSAVED = "it has unsaved changes in an editor"


class FileStatus:
    """`accepted` are the hunks recorded as such; `leaving`, files that other hunks would remove."""

    def __init__(
        self,
        change: FileChange,
        files: Files,
        accepted: Collection[str] = (),
        leaving: Collection[str] = (),
        moved: Callable[[FileChange], str | None] = lambda _: None,
    ) -> None:
        self.change = change
        self.files = files
        self.accepted = accepted
        self._leaving = leaving
        self._placement: Placement | None = None
        self._codec = Codec()
        self.spots: dict[str, Spot] = {}
        self.guess: str | None = None
        """Where the file may have been moved, if it is missing."""
        self.location, self._found = self._locate(moved)
        self.content = self._found if isinstance(self._found, Content) else None
        self.hidden = any(map(files.is_hidden, {change.source, change.path, self.location}))
        if whole := change.hunk("file"):
            lines = len(lines_of(self.content.data)) if self.content else 0
            shown = len(whole.old) if self.content == change.old else lines
            self.spots[whole.id] = Spot(0, 0 if change.binary else shown, self._whole_side(whole))
        if mode := change.hunk("mode"):
            self.spots[mode.id] = Spot(0, 0, self._mode_side())
        if change.texts:
            self._place_texts()

    def reason(self, hunk: Hunk, *, undoing: bool = False) -> str:
        """Why a hunk conflicts, as a clause about its file."""
        if self.hidden:
            return UNSAVED
        if hunk.kind == "rename" and self.content:
            here = self.location == self.change.source
            return f"{self.change.path} is in the way" if here else "it was moved"
        if isinstance(self._found, Obstacle):
            return self._found.reason
        if self.content is None:
            return f"it was deleted, or moved to {self.guess}" if self.guess else "it was deleted"
        if hunk.kind == "text" and self._placement:
            spot = self.spots[hunk.id]
            if spot.is_guess:
                return f"repeated lines near line {spot.start + 1} leave the hunk's place in doubt"
            return f"it was changed at line {spot.start + 1}"
        expected = self.change.new if undoing else self.change.old
        return "it was changed" if expected else "another file of that name exists"

    def can_switch(self, hunk: Hunk, resolve: Resolve | None = None) -> bool:
        if self.hidden or self.spots[hunk.id].side:
            return not self.hidden
        if resolve == "markers":
            sides = (self.content, self.change.new)
            return hunk.kind in ("text", "file") and all(each and each.is_text for each in sides)
        if resolve != "theirs" or isinstance(self._found, Obstacle):
            return False
        return hunk.kind != "rename" or self._is_free(self._read(self.change.path))

    def switch(
        self, ids: Collection[str], side: Side, resolve: Resolve | None = None
    ) -> FileEdit | None:
        """The edit that puts these hunks on one side. None if they all are there."""
        change, ids = self.change, set(ids)
        hunks = [h for h in change.hunks if h.id in ids and self.spots[h.id].side != side]
        goal = change.new if side == "new" else change.old
        path, after = self.location, self.content
        if not hunks:
            return None
        if change.old and change.new and self._is_lost(hunks):
            pristine = FileStatus(change, Files({change.source: change.old}))
            rebuilt = pristine.switch({*ids, *self.accepted}, side)
            assert rebuilt
            path, after = (path if self.content else rebuilt.path), rebuilt.after
        else:
            for hunk in hunks:
                if hunk.kind == "rename":
                    path = change.path if side == "new" else change.source
                elif hunk.kind == "mode" and after and goal:
                    after = after.with_executable(goal.executable)
                elif hunk.kind == "file":
                    conflict = resolve == "markers" and not self.spots[hunk.id].side
                    after = self._replaced(after, goal, conflict)
            if self._placement and after and (texts := change.indexes(ids)):
                body = self._placement.switch(texts, side, markers=resolve == "markers")
                after = replace(after, data=self._codec.wrap(body))
        old_path = self.location if self.content and path != self.location else None
        return FileEdit(path, old_path, self.content, after, tuple(hunk.id for hunk in hunks))

    def _is_lost(self, hunks: list[Hunk]) -> bool:
        """Whether today's file is gone, or is nothing that these hunks could go into."""
        if self.content is None:
            return True
        return any(
            not self._placement if hunk.kind == "text" else self.content.link
            for hunk in hunks
            if hunk.kind in ("text", "mode")
        )

    def _replaced(self, now: Content | None, goal: Content | None, mark: bool) -> Content | None:
        if now is None or goal is None or now.link or goal.link:
            return goal
        if self.change.old is None:
            now = now.with_executable(goal.executable)
        if not mark:
            return replace(now, data=goal.data)
        codec = Codec.detect(now.data)
        yours = split_lines(codec.unwrap(now.data))
        theirs = split_lines(Codec.detect(goal.data).unwrap(goal.data))
        eol = ending(yours)
        for start, end, new_start, new_end in reversed(diff(yours, theirs)):
            yours[start:end] = marked(yours[start:end], theirs[new_start:new_end], eol)
        return replace(now, data=codec.wrap(join(yours)))

    def _read(self, path: str) -> Found:
        change, found = self.change, self.files.read(path)
        if not isinstance(found, Content):
            return found
        if change.old and found == change.old:  # One copy will do, and the file may be large.
            found = change.old
        twins = change.old_path and change.old_path.casefold() == change.path.casefold()
        if twins and not self.files.is_spelt(path):
            return None
        # An editor may keep the document of a file that an accept or an undo has removed.
        if change.kind != "modified" and self.files.text(path) is not None:
            recorded = change.hunks[0].id in self.accepted
            is_source = path == change.source and change.old
            stale = recorded if is_source else not recorded and _same(found, change.new)
            if stale and not self.files.is_saved(path):
                return None
        return found

    def _is_free(self, found: Found) -> bool:
        if isinstance(found, Obstacle) and found.files is not None:
            return found.files.issubset(self._leaving)
        return found is None

    def _locate(self, moved: Callable[[FileChange], str | None]) -> tuple[str, Found]:
        change = self.change
        location, found = change.source, self._read(change.source)
        recorded = any(hunk.id in self.accepted for hunk in change.hunks[:1])
        if change.old_path:
            there = self._read(change.path)
            if isinstance(there, Content) and (recorded or _is_absent(found)):
                self.spots[change.hunks[0].id] = Spot(0, 0, "new")
                return change.path, there
            clear = isinstance(found, Content) and self._is_free(there)
            self.spots[change.hunks[0].id] = Spot(0, 0, "old" if clear else None)
        expected = change.new and (change.old or recorded)
        if expected and _is_absent(found) and (elsewhere := moved(change)):
            return elsewhere, self._read(elsewhere)
        return location, found

    def _whole_side(self, hunk: Hunk) -> Side | None:
        old, new, now = self.change.old, self.change.new, self.content
        if now is None:
            if old is None:
                return "old" if self._is_free(self._found) else None
            return "new" if new is None and _is_absent(self._found) else None
        if old and new and old.link == new.link:  # The mode has a hunk of its own.
            now = now.with_executable(old.executable)
            new = new.with_executable(old.executable)
        if old is None and self.location != self.change.path:
            return None
        if _same(now, new):
            return "new"
        if old is None and new and hunk.id in self.accepted and not now.link:
            # An editor creates a file empty, and may end its last line when it saves the text.
            if now.data in (new.data + b"\n", new.data + b"\r\n") and new.data[-1:] != b"\n":
                return "new"
            return None if now.data else "old"
        return "old" if _same(now, old) else None

    def _mode_side(self) -> Side | None:
        if self.content is None or self.content.link or self.change.new is None:
            return None
        return "new" if self.content.executable == self.change.new.executable else "old"

    def _place_texts(self) -> None:
        change = self.change
        if self.content is None or not self.content.is_text:
            self.spots.update((hunk.id, Spot(0, 0, None)) for hunk in change.texts)
            return
        anchor = change.anchor(self.accepted)
        self._codec = change.codec(self.content.data)
        body = self._codec.unwrap(self.content.data)
        today = lines_of(body)
        typed = self.files.text(self.location) or ""
        if typed.endswith("\n") and _is_open(today) and _ends_last_line(change, anchor):
            # This final newline is an accepted hunk's, and not one that the editor made up.
            today = lines_of(ended := body + ending(today))
            self.content = replace(self.content, data=self._codec.wrap(ended))
        placement = place(anchor, today)
        if (lost := _unplaced(placement)) and (restyled := self._restyled(body, today)):
            other = place(restyled, today)
            placement = other if _unplaced(other) < lost else placement
        self._placement = placement
        self.spots.update(zip((h.id for h in change.texts), placement.spots, strict=True))

    def _restyled(self, body: bytes, today: Lines) -> Anchor | None:
        """The anchor with the line endings and the final newline that the file has since got."""
        change = self.change
        sides = old, new = change.old_lines, change.new_lines
        eol, was = sole_ending(body), sole_ending(joined(old, new))
        if eol and was and eol != was and b"\n" in body:
            old, new = ([line.replace(was, eol) for line in lines] for lines in (old, new))
        if body.endswith(b"\n"):
            old, new = (
                [*lines[:-1], lines[-1] + ending(today)] if _is_open(lines) else lines
                for lines in (old, new)
            )
        if (old, new) == sides:
            return None
        edits = [hunk.edit for hunk in change.texts]
        return Anchor.of(old, new, edits, change.indexes(self.accepted))


def _same(one: Content, other: Content | None) -> bool:
    return other is not None and (
        (one.data, one.link, one.executable) == (other.data, other.link, other.executable)
    )


def _is_absent(found: Found) -> bool:
    return found is None or (isinstance(found, Obstacle) and found.files is not None)


def _is_open(lines: Lines) -> bool:
    """Whether the last line lacks an ending."""
    return bool(lines) and bare(lines[-1]) == lines[-1]


def _ends_last_line(change: FileChange, anchor: Anchor) -> bool:
    return _is_open(change.old_lines) and not _is_open(anchor.lines)


def _unplaced(placement: Placement) -> int:
    return sum(spot.side is None for spot in placement.spots)
