"""A live run's text, output and activity, for processes other than its owner.

Steps are in the database, but what streams between two steps is not worth a commit. The owner
appends it to a file, a JSON line an event, and any number of readers follow that file. A reader
that is slow or gone therefore never holds the run up. A full file is replaced by an empty one,
which bounds its size; a reader finishes the old file before it opens the new one.
"""

from __future__ import annotations

import json
import os
import threading
import time
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from shepherd_ls.runtime.store import Store
from shepherd_ls.runtime.trace.events import Activity, Output, Streamed, Text, Thinking

_LIMIT = 4 << 20
_SKIPPED = Output(b"\n[... output came too fast to follow, and some is skipped here ...]\n")
_ACTIVITY = b'["activity"'


class Entry(NamedTuple):
    after: int
    """The run's head when the event came, or -1 before its first step."""
    event: Streamed


def feed_folder(store: Store) -> Path:
    return store.path / "feeds"


class FeedWriter:
    def __init__(self, store: Store, run: str) -> None:
        self._path = feed_folder(store) / run
        self._file: FileIO | None = None
        self._activity = b""
        self._closed = False
        self._second = self._room = 0
        self._mutex = threading.Lock()

    def write(self, after: int, event: Streamed) -> None:
        if isinstance(event, Output):
            if (second := int(time.monotonic())) != self._second:
                self._second, self._room = second, _LIMIT
            if self._room < 0:  # Encoding all that goes down a pipe would slow the pipe.
                return
            self._room -= len(event.data)
            event = _SKIPPED if self._room < 0 else event
        line = _encode(Entry(after, event))
        with self._mutex, suppress(OSError):  # A full disk must not cost the run its next step.
            if self._closed:  # A model's abandoned request may still be streaming.
                return
            if self._file is None or self._file.tell() > _LIMIT:
                self._file = self._begin()
            self._file.write(line)
            if isinstance(event, Activity):
                self._activity = line

    def close(self) -> None:
        with self._mutex:
            self._closed = True
            if self._file:
                self._file.close()

    def _begin(self) -> FileIO:
        if self._file:
            self._file.close()
            self._file = None
        self._path.parent.mkdir(exist_ok=True)
        self._path.unlink(missing_ok=True)
        file = FileIO(self._path, "a")
        file.write(self._activity)
        return file


class FeedReader:
    def __init__(self, store: Store, run: str) -> None:
        self._path = feed_folder(store) / run
        self._file: FileIO | None = None
        self._rest = b""

    @property
    def is_behind(self) -> bool:
        """Whether `read` has anything to do."""
        if self._file is None:
            return os.path.exists(self._path)
        status = os.fstat(self._file.fileno())
        return not status.st_nlink or status.st_size > self._file.tell()

    def read(self) -> list[Entry]:
        """What was written since the last call."""
        # Looked at first: a file that is found unlinked is complete.
        replaced = self._file is None or not os.fstat(self._file.fileno()).st_nlink
        entries = self._drain()
        if replaced:
            self.close()
            with suppress(OSError):
                self._file = FileIO(self._path)
            entries += self._drain()
        return entries

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._rest = None, b""

    def _drain(self) -> list[Entry]:
        *lines, self._rest = (self._rest + (self._file.read() if self._file else b"")).split(b"\n")
        return [entry for line in lines if (entry := _decode(line))]


def latest_activity(store: Store, run: str) -> Activity | None:
    try:
        data = b"\n" + (feed_folder(store) / run).read_bytes()
    except OSError:
        return None
    start = data.rfind(b"\n" + _ACTIVITY)
    entry = _decode(data[start + 1 :].partition(b"\n")[0])
    return entry.event if entry and isinstance(entry.event, Activity) else None


def _encode(entry: Entry) -> bytes:
    match entry.event:
        case Text(text):
            kind, values = "text", [text]
        case Thinking(text):
            kind, values = "thinking", [text]
        case Output(data):
            kind, values = "output", [data.decode("latin-1")]
        case Activity(text, phase):
            kind, values = "activity", [text, phase]
    return json.dumps([kind, entry.after, *values]).encode() + b"\n"


def _decode(line: bytes) -> Entry | None:
    """None for a line that a crash or a full disk cut short, and for an unknown kind."""
    with suppress(ValueError):
        match json.loads(line):
            case ["text", after, text]:
                return Entry(after, Text(text))
            case ["thinking", after, text]:
                return Entry(after, Thinking(text))
            case ["output", after, text]:
                return Entry(after, Output(text.encode("latin-1")))
            case ["activity", after, text, phase]:
                return Entry(after, Activity(text, phase))
    return None
