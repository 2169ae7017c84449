"""What each custom message takes. docs/protocol.md is tested against these classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from shepherd_ls.runtime.driver.options import RunOptions
from shepherd_ls.runtime.errors import UsageError

Object = dict[str, Any]


@dataclass
class Options:
    hints: bool = True
    lenses: bool = True
    hover: bool = True
    prompts: bool = False
    detach: bool = False
    writeClosedFiles: bool = False


@dataclass
class Selection:
    start_line: int
    end_line: int
    text: str


@dataclass
class Problem:
    line: int
    message: str
    uri: str | None = None
    path: str | None = None
    severity: str | int | None = None
    source: str | None = None


@dataclass
class Context:
    uri: str | None = None
    path: str | None = None
    selection: Selection | None = None
    diagnostics: list[Object] | None = None


@dataclass
class Start(RunOptions):
    folder: str | None = None
    context: Context | None = None

    @property
    def uri(self) -> str | None:
        """Of the folder, or of something in it."""
        return self.folder or (self.context.uri if self.context else None)


@dataclass
class OnRun:
    run: str


@dataclass
class Choice(OnRun):
    path: str | None = None
    hunk: str | None = None
    paths: list[str] | None = None
    hunks: list[str] | None = None

    def chosen(self) -> tuple[list[str] | None, list[str] | None]:
        """The named paths and hunks. A hunk's `path` only says where it is."""
        named = [] if self.path is None or self.hunk is not None else [self.path]
        paths = named + (self.paths or [])
        hunks = ([] if self.hunk is None else [self.hunk]) + (self.hunks or [])
        if not paths and not hunks and (self.paths is not None or self.hunks is not None):
            raise UsageError("The list is empty. Leave it out to take the whole proposal.")
        return paths or None, hunks or None


@dataclass
class Accept(Choice):
    resolve: Literal["clean", "theirs", "markers"] | None = None
    moved: bool = False
    commit: bool = False
    message: str | None = None
    verify: bool = True


@dataclass
class Undo:
    run: str | None = None
    recent: bool = False
    moved: bool = False


@dataclass
class Amend(OnRun):
    path: str
    text: str
    was: str | None = None


@dataclass
class Comment(OnRun):
    hunk: str
    text: str
    index: int | None = None


@dataclass
class Redo(OnRun):
    hunk: str
    text: str
    script: list[Any] | None = None
    provider: str | None = None
    model: str | None = None
    agent: str | None = None


@dataclass
class ExportCommits(OnRun):
    branch: str | None = None
    step: int | None = None
    source: str | None = None


@dataclass
class Try(OnRun):
    command: list[str] | str
    step: int | None = None
    hunks: list[str] | None = None
    merged: bool = False


@dataclass
class Revert(OnRun):
    step: int
    prompt: str | None = None
    script: list[Any] | None = None


@dataclass
class Fork(Revert):
    provider: str | None = None
    model: str | None = None
    agent: str | None = None
    images: list[str] | None = None
    replace: bool = False


@dataclass
class Replay(OnRun):
    refresh: bool = False


@dataclass
class Resume(OnRun):
    prompt: str | None = None
    script: list[Any] | None = None
    provider: str | None = None
    model: str | None = None
    agent: str | None = None
    images: list[str] | None = None
    task: str | None = None
    args: Object | None = None


@dataclass
class Note(OnRun):
    text: str


@dataclass
class Say(Note):
    images: list[str] | None = None
    context: Context | None = None
    task: str | None = None
    args: Object | None = None
    script: list[Any] | None = None
    provider: str | None = None
    model: str | None = None
    agent: str | None = None


@dataclass
class Reply(OnRun):
    at: int | None = None


@dataclass
class Deny(Reply):
    prompt: str | None = None


@dataclass
class Answer(Note):
    at: int | None = None


@dataclass
class Rename(OnRun):
    title: str


@dataclass
class Allow(OnRun):
    host: str
    always: bool = False


@dataclass
class InFolder:
    folder: str | None = None


@dataclass
class Trust(InFolder):
    digest: str | None = None


@dataclass
class Clear:
    runs: list[str] | None = None
    folder: str | None = None
    discard: bool = False


@dataclass
class AtStep(OnRun):
    step: int


@dataclass
class Trace(OnRun):
    since: int = 0


@dataclass
class Diff(OnRun):
    step: int | None = None
    against: str | None = None


@dataclass
class OnFile(OnRun):
    path: str


@dataclass
class Preview(OnFile):
    resolve: Literal["theirs"] | None = None


@dataclass
class Content(OnFile):
    step: int | None = None
    base: bool = False


@dataclass
class Hunks:
    uri: str
    run: str | None = None
