"""What each custom message takes. docs/protocol.md is tested against these classes."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar

from shepherd_ls.runtime.errors import UsageError

A = TypeVar("A")
Object = dict[str, Any]

_WORDS = {str: "a string", int: "an integer", bool: "true or false", dict: "an object"}


@dataclass
class Options:
    hints: bool = True
    lenses: bool = True
    hover: bool = True
    prompts: bool = False
    writeClosedFiles: bool = False


@dataclass
class Start:
    task: str | None = None
    prompt: str | None = None
    args: Object | None = None
    bindings: dict[str, str] | None = None
    model: str | None = None
    script: list[Any] | None = None
    command: list[str] | str | None = None
    folder: str | None = None
    context: Object | None = None
    effects: list[str] | None = None
    guard: Object | None = None
    supervise: str | None = None
    supervisor: str | None = None
    best_of: int | None = None
    pair: list[str] | None = None
    check: str | None = None
    scripts: list[Any] | None = None


@dataclass
class Context:
    uri: str | None = None
    path: str | None = None
    selection: Object | None = None
    diagnostics: list[Object] | None = None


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
    model: str | None = None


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
    model: str | None = None


@dataclass
class Replay(OnRun):
    refresh: bool = False


@dataclass
class Prompted(OnRun):
    prompt: str | None = None


@dataclass
class Resume(Prompted):
    script: list[Any] | None = None
    model: str | None = None


@dataclass
class Note(OnRun):
    text: str


@dataclass
class InFolder:
    folder: str | None = None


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


def parse(kind: type[A], raw: object, where: str) -> A:
    """Check JSON against one of the classes above. Fields of a newer client are passed over."""
    if raw is None or raw == []:  # Lua cannot tell an empty object from an empty list.
        raw = {}
    if not isinstance(raw, dict):
        raise UsageError(f"{where} takes one object, with the fields {', '.join(_hints(kind))}.")
    values = {}
    for name, required in shape(kind).items():
        value, hint = raw.get(name), _hints(kind)[name]
        if value == [] and not _fits(value, hint) and _fits({}, hint):
            value = {}
        if value is None:
            if required:
                raise UsageError(f"{where} needs `{name}`, which is {_describe(hint)}.")
        elif _fits(value, hint):
            values[name] = value
        else:
            raise UsageError(f"`{name}` of {where} must be {_describe(hint)}.")
    return kind(**values)


def shape(kind: Any) -> Mapping[str, bool]:
    """Each field, and whether it is required."""
    return {field.name: field.default is MISSING for field in fields(kind)}


_hints: typing.Callable[[Any], dict[str, Any]] = cache(typing.get_type_hints)


def _fits(value: object, hint: Any) -> bool:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        return any(_fits(value, each) for each in inner)
    if origin is Literal:
        return value in inner
    if origin is list:
        return isinstance(value, list) and all(_fits(each, inner[0]) for each in value)
    if origin is dict:
        return isinstance(value, dict) and all(_fits(each, inner[1]) for each in value.values())
    return hint is Any or type(value) is hint


def _describe(hint: Any) -> str:
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    if origin in (UnionType, typing.Union):
        return " or ".join(_describe(each) for each in inner if each is not type(None))
    if origin is Literal:
        return "one of " + ", ".join(inner)
    if origin in (list, dict):
        whole = "a list" if origin is list else "an object"
        return f"{whole} of strings" if inner[-1] is str else whole
    return _WORDS[hint]
