"""The files of a commit or of the index, as something that hunks can be placed in.

A hunk is cut from files as they lie in the work tree, while Git stores them cleaned: with other
line endings, or as a filter's output. So a file is converted to its work-tree form when it is read,
and back when it is staged, both times by the user's Git.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from shepherd_ls.runtime.git.command import Git
from shepherd_ls.runtime.layers.snapshot import parents
from shepherd_ls.runtime.review.hunks.content import Content, FileEdit
from shepherd_ls.runtime.review.merge.files import Files, Found, Obstacle, read_disk

_FILE, _EXECUTABLE, _LINK = "100644", "100755", "120000"


class Blob(NamedTuple):
    mode: str
    id: str


class Converter:
    """Goes between a file's two forms, in as few processes as it can."""

    def __init__(self, git: Git, root: str) -> None:
        self.git = git
        self._root = root
        self._ids: dict[tuple[str, bytes], str] = {}
        self.likely: dict[str, Content] = {}
        """What the run started from, by path. Most often that is what Git holds."""

    def name(self, path: str) -> str:
        """A workspace-relative path, as Git knows it."""
        return os.path.relpath(os.path.join(self._root, path), self.git.top)

    def checked_out(self, path: str, blob: Blob) -> Content:
        mode, name = 0o755 if blob.mode == _EXECUTABLE else 0o644, self.name(path)
        if blob.mode == _LINK:
            return Content(self.git.run("cat-file", "blob", blob.id), 0o777, link=True)
        # A filter may drop what a checkout cannot bring back, such as a notebook's output.
        likely = self.likely.get(path)
        if likely and not likely.link:
            cleaned = ("hash-object", f"--path={name}", "--stdin")
            if _is(likely, blob) or self.git.line(*cleaned, stdin=likely.data) == blob.id:
                return replace(likely, mode=mode)
        return Content(self.git.run("cat-file", "--filters", f"--path={name}", blob.id), mode)

    def store_saved(self, files: Mapping[str, Content]) -> None:
        """One process stores all the files that the work tree holds just so, as most are."""

        def is_saved(path: str) -> bool:
            found = read_disk(Path(self._root), path)
            return isinstance(found, Content) and not found.link and found.data == files[path].data

        new = (path for path, content in files.items() if (path, content.data) not in self._ids)
        paths = [p for p in new if self.name(p).isprintable() and is_saved(p)]
        names = os.fsencode("".join(f"./{self.name(path)}\n" for path in paths))
        ids = self.git.line("hash-object", "-w", "--stdin-paths", stdin=names).split()
        for path, blob in zip(paths, ids, strict=True):
            if is_saved(path):  # The user may have saved it in between.
                self._ids[path, files[path].data] = blob

    def stored(self, path: str, content: Content, *, as_it_is: bool) -> Blob:
        if (key := (path, content.data)) not in self._ids:
            how = "--no-filters" if as_it_is or content.link else f"--path={self.name(path)}"
            self._ids[key] = self.git.line("hash-object", "-w", how, "--stdin", stdin=content.data)
        mode = _LINK if content.link else _EXECUTABLE if content.executable else _FILE
        return Blob(mode, self._ids[key])


class Stage(Files):
    def __init__(self, converter: Converter, blobs: dict[str, Blob]) -> None:
        self._converter = converter
        self._blobs = blobs
        self._read: dict[str, Content] = {}
        self._edited: dict[str, Content | None] = {}
        self._sources: dict[str, str] = {}

    @staticmethod
    def of_commit(converter: Converter, commit: str | None) -> Stage:
        listing = converter.git.run("ls-tree", "-rz", commit) if commit else b""
        return Stage(converter, _blobs(listing, id_column=2))

    @staticmethod
    def of_index(converter: Converter) -> Stage:
        return Stage(converter, _blobs(converter.git.run("ls-files", "-sz"), id_column=1))

    @property
    def changed(self) -> list[str]:
        return sorted(path for path, new in self._edited.items() if new != self._original(path))

    def read(self, path: str) -> Found:
        if path in self._edited:
            return self._edited[path]
        name = self._converter.name(path)
        if name in self._blobs:
            return self._original(path) or Obstacle("it is a submodule")
        in_the_way = [each for each in parents(name) if each in self._blobs]
        if name in self._folders:
            in_the_way += (each for each in self._blobs if each.startswith(f"{name}/"))
        paths = {posixpath.normpath(f"{path}/{posixpath.relpath(n, name)}") for n in in_the_way}
        left = frozenset(each for each in paths if self._edited.get(each, True))
        return Obstacle("other files are in the way", left) if left else None

    def apply(self, edits: Iterable[FileEdit]) -> None:
        edits = list(edits)
        self._edited |= {edit.removes: None for edit in edits if edit.removes}
        self._edited |= {edit.path: edit.after for edit in edits if edit.after}
        self._sources |= {edit.path: edit.old_path for edit in edits if edit.old_path}

    def write(self, git: Git) -> None:
        """Put the edits into an index that holds this stage's files."""
        gone, written = [], []
        changed = self.changed
        new = {path: content for path in changed if (content := self._edited[path])}
        self._converter.store_saved(
            {path: it for path, it in new.items() if not (it.link or self._keeps_crlf(path))}
        )
        for path in changed:
            name = self._converter.name(path)
            if (content := self._edited[path]) is None:
                gone.append(f"0 {self._blobs[name].id}\t{name}\0")
            else:
                blob = self._converter.stored(path, content, as_it_is=self._keeps_crlf(path))
                written.append(f"{blob.mode} {blob.id}\t{name}\0")
        git.run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(gone + written)))

    def _keeps_crlf(self, path: str) -> bool:
        """`git add` leaves alone the line endings of a file that was committed with CRLF."""
        source = self._sources.get(path, path)
        old = self._original(source)
        return bool(
            old and b"\r\n" in old.data and _is(old, self._blobs[self._converter.name(source)])
        )

    def _original(self, path: str) -> Content | None:
        blob = self._blobs.get(self._converter.name(path))
        if blob and blob.mode in (_FILE, _EXECUTABLE, _LINK) and path not in self._read:
            self._read[path] = self._converter.checked_out(path, blob)
        return self._read.get(path)

    @cached_property
    def _folders(self) -> set[str]:
        holders = {name.rpartition("/")[0] for name in self._blobs}
        return {folder for holder in holders for folder in (holder, *parents(holder))}


def _is(content: Content, blob: Blob) -> bool:
    return content.has_git_id(blob.id.encode())


def _blobs(listing: bytes, id_column: int) -> dict[str, Blob]:
    rows = (row.partition("\t") for row in os.fsdecode(listing).split("\0") if row)
    return {name: Blob(facts[:6], facts.split()[id_column]) for facts, _, name in rows}
