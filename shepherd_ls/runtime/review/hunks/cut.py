"""Cutting the difference of two snapshots into hunks."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from shepherd_ls.runtime.layers.changes import Change, changes
from shepherd_ls.runtime.layers.snapshot import Entry, Snapshot, parents
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks import flags, kept_cuts, renames
from shepherd_ls.runtime.review.hunks.anchor import Anchor, Slot
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.hunks.diff import Edit, Lines, diff
from shepherd_ls.runtime.review.hunks.lines import LONG, joined, lines_of
from shepherd_ls.runtime.review.hunks.pairing import structured as structured_diff
from shepherd_ls.runtime.review.hunks.placement import forget
from shepherd_ls.runtime.review.hunks.text import Codec, bare

Kind = Literal["text", "file", "mode", "rename"]
ChangeKind = Literal["added", "modified", "deleted", "renamed"]


@dataclass(frozen=True)
class Hunk:
    id: str
    fingerprint: str
    """The same for the same change to the same file, wherever in the file it is."""
    kind: Kind
    summary: str
    edit: Edit
    old: Lines = field(repr=False)
    new: Lines = field(repr=False)

    @cached_property
    def shown(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The old and the new lines, for people to read."""
        return _decoded(self.old), _decoded(self.new)


class FileChange:
    """All that a proposal does to one file. None means absent."""

    def __init__(
        self,
        path: str,
        old_path: str | None,
        old: Content | None,
        new: Content | None,
        *,
        structured: bool = True,
    ) -> None:
        self._diff = structured_diff if structured else diff
        self._name(path, old_path)
        self.kind: ChangeKind = (
            "renamed" if old_path else "added" if not old else "modified" if new else "deleted"
        )
        self.old, self.new = old, new
        self.binary = any(each and not each.link and not each.is_text for each in (old, new))
        self.flagged |= bool(new and new.link and flags.leads_away(path, new.data))
        self._codecs = [Codec.detect(each.data) for each in (old, new) if each and each.is_text]
        # When the byte order mark is itself what changed, it counts as part of the first line.
        self._raw = len({codec.bom for codec in self._codecs}) > 1
        self.hunks = tuple(self._cut())

    def _name(self, path: str, old_path: str | None) -> None:
        self.path = path
        self.old_path = old_path
        self.source = old_path or path
        self.flagged = any(map(flags.runs_by_itself, {path, self.source}))
        self._anchor: tuple[frozenset[int], Anchor] | None = None

    @cached_property
    def texts(self) -> tuple[Hunk, ...]:
        return tuple(hunk for hunk in self.hunks if hunk.kind == "text")

    @cached_property
    def old_lines(self) -> Lines:
        return self._lines(self.old)

    @cached_property
    def new_lines(self) -> Lines:
        return self._lines(self.new)

    def rest(self) -> None:
        """Hear that all its hunks are settled, so that its text is unlikely to be needed."""

    def hunk(self, kind: Kind) -> Hunk | None:
        """The one hunk of a kind other than `text`. Those come first."""
        return next((hunk for hunk in self.hunks[:3] if hunk.kind == kind), None)

    def codec(self, data: bytes) -> Codec:
        """How to get at the lines of some version of this file."""
        codec = Codec.detect(data)
        return Codec() if self._raw and not codec.wide else codec

    def indexes(self, ids: Collection[str]) -> frozenset[int]:
        return frozenset(index for index, hunk in enumerate(self.texts) if hunk.id in ids)

    def anchor(self, accepted: Collection[str]) -> Anchor:
        applied, known = self.indexes(accepted), self._anchor
        if known is None or known[0] != applied:
            slots = [Slot(hunk.edit.start, hunk.edit.end, "old", hunk.new) for hunk in self.texts]
            anchor = Anchor(self.old_lines, slots).switched(applied)
            known = self._anchor = applied, anchor
        return known[1]

    def _lines(self, content: Content | None) -> Lines:
        if content is None or not (content.link or content.is_text):
            return []
        return lines_of(self.codec(content.data).unwrap(content.data))

    def _cut(self) -> Iterator[Hunk]:
        old, new, nowhere = self.old, self.new, Edit(0, 0, 0, 0)
        if self.old_path:
            summary = f"rename {self.old_path} to {self.path}"
            yield self._hunk("rename", summary, nowhere, os.fsencode(self.path))
        if old and new and old.link == new.link:
            if old.executable != new.executable:
                summary = "make executable" if new.executable else "make not executable"
                yield self._hunk("mode", summary, nowhere, summary.encode())
            if old.data == new.data:
                return
            recoded = self._raw and any(codec.wide for codec in self._codecs)
            if old.is_text and new.is_text and not recoded:
                for edit in self._diff(self.old_lines, self.new_lines):
                    summary = f"+{edit.new_end - edit.new_start} -{edit.end - edit.start}"
                    yield self._hunk("text", summary, edit)
                return
        whole = Edit(0, len(self.old_lines), 0, len(self.new_lines))
        sides = (b"%d%d%b" % (c.link, c.executable, c.data) if c else b"" for c in (old, new))
        yield self._hunk("file", self._summary(), whole, *sides)

    def _summary(self) -> str:
        old, new = _noun(self.old), _noun(self.new)
        if not (old and new):
            return f"add {new}" if new else f"delete {old}"
        return f"replace {old}" if old == new else f"replace {old} with {new}"

    def _hunk(self, kind: Kind, summary: str, edit: Edit, *identity: bytes) -> Hunk:
        old = self.old_lines[edit.start : edit.end]
        new = self.new_lines[edit.new_start : edit.new_end]
        what = _hash(kind.encode(), *(identity or (joined(old), joined(new))))
        key = _hash(os.fsencode(self.source), what, b"%d" % edit.start).hex()[:12]
        return Hunk(key, f"{what.hex()[:24]}:{self.source}", kind, summary, edit, old, new)


class _LargeChange(FileChange):
    """An edit of a large file. Its hunks are kept in the store, and its text is read on demand."""

    def __init__(
        self, layer_store: LayerStore, path: str, old: Entry, new: Entry, *, structured: bool
    ) -> None:
        self._layer_store, self._entries = layer_store, (old, new)
        if cut := kept_cuts.read(layer_store, path, old, new, structured=structured):
            self._name(path, None)
            self.kind, self.binary, self._raw = "modified", cut.binary, cut.raw
            self.hunks = tuple(
                Hunk(key, fingerprint, kind, summary, Edit(*edit), was, now)
                for key, fingerprint, kind, summary, edit, was, now in cut.hunks
            )
            return
        super().__init__(path, None, self.old, self.new, structured=structured)
        if sum(len(hunk.old) + len(hunk.new) for hunk in self.hunks) <= kept_cuts.MOST_LINES:
            hunks = [
                (h.id, h.fingerprint, h.kind, h.summary, (*h.edit,), [*h.old], [*h.new])
                for h in self.hunks
            ]
            cut = kept_cuts.Cut(self.binary, self._raw, hunks)
            kept_cuts.write(layer_store, path, old, new, cut, structured=structured)
        self.rest()

    @cached_property
    def old(self) -> Content:  # type: ignore[override]
        return Content.of(self._layer_store, self._entries[0])

    @cached_property
    def new(self) -> Content:  # type: ignore[override]
        return _tamed(Content.of(self._layer_store, self._entries[1]))

    def rest(self) -> None:
        if known := self._anchor:
            forget(known[1])
        self._anchor = None
        for name in ("old", "new", "old_lines", "new_lines"):
            self.__dict__.pop(name, None)


class Changeset:
    """A run's changes at one step. `earlier` spares the work on files that are as they were.

    Decisions name hunks by id, so a run is always cut the same way. Only the runs of store format 1
    are not `structured`: a plain diff cuts those.
    """

    def __init__(
        self,
        layer_store: LayerStore,
        base: Snapshot,
        snapshot: Snapshot,
        earlier: Changeset | None = None,
        origin: Snapshot | None = None,
        *,
        structured: bool = True,
    ) -> None:
        self.structured = structured
        self.base = base
        self.snapshot = snapshot
        found = changes(layer_store, base, snapshot, origin)
        self.left_out = found.left_out
        self.left_out_paths = found.left_out_paths
        known = earlier._cut if earlier else {}
        self._cut: dict[tuple[str, Change], FileChange] = {}
        for source, change in _paired(layer_store, found.files):
            self._cut[source, change] = known.get((source, change)) or _file_change(
                layer_store, source, change, structured=structured
            )
        self.files = tuple(self._cut.values())
        self.by_path = {path: file for file in self.files for path in (file.source, file.path)}
        self.by_hunk = {hunk.id: file for file in self.files for hunk in file.hunks}

    def in_the_way(self, file: FileChange) -> dict[str, str]:
        """The files that must go before this one can be made, each with the hunk that does it."""
        if file.kind not in ("added", "renamed"):
            return {}
        above = {
            path: self._removals[path] for path in parents(file.path) if path in self._removals
        }
        return above | self._removals_below.get(file.path, {})

    @cached_property
    def _removals(self) -> dict[str, str]:
        gone = (file for file in self.files if file.kind in ("deleted", "renamed"))
        return {file.source: file.hunks[0].id for file in gone}

    @cached_property
    def _removals_below(self) -> dict[str, dict[str, str]]:
        below: dict[str, dict[str, str]] = {}
        for path, hunk in self._removals.items():
            for folder in parents(path):
                if folder in self.by_path:
                    below.setdefault(folder, {})[path] = hunk
        return below


def _file_change(
    layer_store: LayerStore, source: str, change: Change, *, structured: bool
) -> FileChange:
    path, old, new = change
    is_edit = old and new and source == path and old.kind == new.kind == "file"
    if old and new and is_edit and max(old.size, new.size) >= LONG:
        return _LargeChange(layer_store, path, old, new, structured=structured)
    return FileChange(
        path,
        None if source == path else source,
        old and Content.of(layer_store, old),
        new and _tamed(Content.of(layer_store, new)),
        structured=structured,
    )


def _paired(layer_store: LayerStore, files: tuple[Change, ...]) -> Iterator[tuple[str, Change]]:
    """Each change with the path that it starts from, a deletion and an addition joined."""
    gone = {change.path: change.old for change in files if change.old and not change.new}
    new = {change.path: change.new for change in files if change.new and not change.old}
    moves = {}
    if gone and new:
        moves = renames.match(
            {path: Content.of(layer_store, entry) for path, entry in gone.items()},
            {path: Content.of(layer_store, entry) for path, entry in new.items()},
        )
    sources = {target: source for source, target in moves.items()}
    for change in files:
        if source := sources.get(change.path):
            yield source, change._replace(old=gone[source])
        elif change.path not in moves:
            yield change.path, change


def _tamed(content: Content) -> Content:
    """An agent's file is never closed to its owner or writable by others."""
    return content if content.link else replace(content, mode=content.mode & 0o755 | 0o600)


def _noun(content: Content | None) -> str:
    if content is None or content.link:
        return "link" if content else ""
    if not content.is_text:
        return "binary file"
    return "executable file" if content.executable else "file" if content.data else "empty file"


def _hash(*parts: bytes) -> bytes:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(b"%d:" % len(part))
        hasher.update(part)
    return hasher.digest()


def _decoded(lines: Lines) -> tuple[str, ...]:
    codec = Codec.detect(joined([b"\n"], lines))
    return tuple(codec.decode(bare(line)).removeprefix("\ufeff") for line in lines)
