"""The text that the editor holds, by the real path of its file."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes, urlsplit

Stamp = tuple[int, ...] | None


def path_of(uri: str) -> Path | None:
    """The path as the client spelled it. None for anything but a local file."""
    try:
        parts = urlsplit(uri)
        raw = unquote_to_bytes(parts.path)
    except ValueError:
        return None
    local = parts.scheme == "file" and parts.netloc in ("", "localhost")
    if not local or not raw.startswith(b"/") or b"\0" in raw:
        return None
    return Path(os.path.normpath(os.fsdecode(raw)))


def uri_of(path: Path) -> str:
    return "file://" + quote(os.fsencode(path))


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def stamp(path: Path) -> Stamp:
    """Changes whenever the file does. None if there is no file."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True, eq=False)
class Document:
    """One version of a buffer. Threads share it, and caches are keyed by it."""

    uri: str
    path: Path
    text: str
    version: int | None
    """None for a buffer that the client filled on our word but never opened to us."""
    ours: str | None = None
    """What our last edit left in a buffer that held no unsaved work of the user's."""
    deleted: bool = False
    """We had its file deleted, and the editor kept the buffer."""
    outdated: bool = False
    """The journal has written its file, and the editor has yet to load that."""

    @property
    def stands_for_a_file(self) -> bool:
        """Opening a proposed file's URI gives a blank buffer, which is no file of the user's."""
        if self.outdated:
            return False
        if self.deleted or self.text in ("", "\n"):
            return os.path.lexists(self.path)
        return True


class Documents:
    def __init__(self) -> None:
        self._open: dict[str, Document] = {}
        self._by_path: dict[Path, Document] = {}
        """Of the documents that name one file, the one that changed last."""
        self._assumed: dict[Path, tuple[Document, Stamp]] = {}
        self._changed = asyncio.Event()

    def __iter__(self) -> Iterator[Document]:
        """The open documents, the most recently changed last."""
        return iter(list(self._open.values()))

    def get(self, uri: str) -> Document | None:
        if document := self._open.get(uri):
            return document
        path = path_of(uri)
        return self.opened(real(path)) if path else None

    def find(self, uri: str) -> Document | None:
        """The open document; else the file as an editor would load it, blank if there is none."""
        if document := self.get(uri):
            return document
        if (spelled := path_of(uri)) is None:
            return None
        path = real(spelled)
        if assumed := self.holding(path):
            return assumed
        try:
            data = path.read_bytes() if path.is_file() else b""
        except OSError:
            return None
        return Document(uri, path, data.decode("utf-8-sig", "replace"), None)

    def opened(self, path: Path) -> Document | None:
        return self._by_path.get(path)

    def holding(self, path: Path) -> Document | None:
        """As `held`, for one file."""
        if (document := self.opened(path)) and not document.outdated:
            return document
        assumed, then = self._assumed.get(path, (None, None))
        return assumed if assumed and stamp(path) == then else None

    def held(self) -> dict[Path, Document]:
        """Every buffer that the editor is known to have, opened to us or not."""
        for path, (_, then) in list(self._assumed.items()):
            if stamp(path) != then:
                del self._assumed[path]
        assumed = {path: document for path, (document, _) in self._assumed.items()}
        return assumed | {path: each for path, each in self._by_path.items() if not each.outdated}

    def open(self, uri: str, text: str, version: int) -> Document | None:
        if (spelled := path_of(uri)) is None:
            return None
        path = real(spelled)
        assumed, _ = self._assumed.pop(path, (None, None))
        return self._put(Document(uri, path, text, version, assumed.ours if assumed else None))

    def change(self, uri: str, text: str, version: int) -> None:
        if old := self._open.get(uri) or self.get(uri):
            self._put(replace(old, text=text, version=version, deleted=False, outdated=False))

    def close(self, uri: str) -> None:
        if document := self.get(uri):
            del self._open[document.uri]
            self._by_path = {each.path: each for each in self._open.values()}
            self._wake()

    def amend(self, document: Document, **values: object) -> None:
        if self._open.get(document.uri) is document:
            self._put(replace(document, **values))  # type: ignore[arg-type]

    def assume(self, uri: str, path: Path, text: str, *, is_ours: bool) -> None:
        """Remember an unseen buffer's text until it opens or its file changes."""
        self._assumed[path] = (
            Document(uri, path, text, None, text if is_ours else None),
            stamp(path),
        )

    def forget(self, path: Path) -> None:
        self._assumed.pop(path, None)

    async def next_change(self, timeout: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), timeout)

    def _put(self, document: Document) -> Document:
        self._open.pop(document.uri, None)
        self._open[document.uri] = self._by_path[document.path] = document
        self._wake()
        return document

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
