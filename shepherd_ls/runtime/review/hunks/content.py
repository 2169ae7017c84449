"""What a path holds, and a change to it."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from shepherd_ls.runtime.layers.snapshot import Entry
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.text import is_binary

Buffers = Mapping[str, str]
"""The text of open documents, by workspace-relative path."""


@dataclass(frozen=True)
class Content:
    """A file's bytes and permission bits, or a link's target."""

    data: bytes = field(repr=False)
    mode: int = 0o644
    link: bool = False

    @staticmethod
    def of(layer_store: LayerStore, entry: Entry) -> Content:
        link = entry.kind == "link"
        return Content(layer_store.read(entry), 0o777 if link else entry.mode & 0o777, link)

    @property
    def executable(self) -> bool:
        return not self.link and bool(self.mode & 0o100)

    @property
    def is_text(self) -> bool:
        return not self.link and not is_binary(self.data)

    def git_id(self, algorithm: str = "sha1") -> bytes:
        blob = b"blob %d\0%b" % (len(self.data), self.data)
        return hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest().encode()

    def has_git_id(self, start: bytes) -> bool:
        """Whether Git names it so, in a repository of either kind."""
        return any(self.git_id(algorithm).startswith(start) for algorithm in ("sha1", "sha256"))

    def with_executable(self, executable: bool) -> Content:
        if executable == self.executable:
            return self
        mode = self.mode | 0o100 | (self.mode & 0o044) >> 2 if executable else self.mode & ~0o111
        return Content(self.data, mode, self.link)


@dataclass(frozen=True)
class FileEdit:
    """`path` comes to hold `after`. `before` is at `old_path` in a rename. None means absent."""

    path: str
    old_path: str | None
    before: Content | None
    after: Content | None
    hunks: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return self.old_path or self.path

    @property
    def removes(self) -> str | None:
        """The path that this edit leaves empty."""
        return self.source if self.old_path or self.after is None else None

    @property
    def creates(self) -> str | None:
        return self.path if self.after and (self.old_path or self.before is None) else None
