"""Reading the signature of a task that is already a Python object."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.tasks import signature
from shepherd_ls.runtime.tasks.body import has_body
from shepherd_ls.runtime.tasks.grants import GitRepo, Marker, ReadOnly, ReadWrite
from shepherd_ls.runtime.tasks.shape import Shape, plain_type
from shepherd_ls.runtime.tasks.signature import Grant, Parameter, TaskInfo
from shepherd_ls.runtime.tasks.task import Task


def describe(task: Task) -> TaskInfo:
    types = task.annotations()
    doc, body = inspect.cleandoc(task.function.__doc__ or ""), has_body(task.function)
    try:
        parameters = tuple(
            _parameter(each, types) for each in inspect.signature(task.function).parameters.values()
        )
        returns, plain = _spell(types.get("return", Any))
        if faults := signature.faults(doc, body, parameters):
            raise ValueError(faults[0])
    except ValueError as error:
        raise UsageError(f"Task {task.name}: {error}") from error
    code = getattr(inspect.unwrap(task.function), "__code__", None)
    path = Path(code.co_filename) if code else None
    return TaskInfo(task.name, path, "python", doc, 0, body, parameters, returns, plain)


def shapes(task: Task) -> dict[str, Shape]:
    """The type of each value parameter, and under `return` that of the result."""
    return {
        name: Shape(kind)
        for name, kind in ({"return": Any} | task.annotations()).items()
        if not _mentions_grant(kind)
    }


def defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _parameter(parameter: inspect.Parameter, types: dict[str, Any]) -> Parameter:
    name, required = parameter.name, parameter.default is parameter.empty
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ValueError(signature.ONLY_NAMED)
    if name not in types:
        raise ValueError(signature.unannotated(name))
    kind = getattr(types[name], "__value__", types[name])  # Through `type X = ...`.
    base, *markers = get_args(kind) if get_origin(kind) is Annotated else (kind,)
    if base is GitRepo:
        return Parameter(name, "GitRepo", "repo", grant=Grant.of([_marker(m) for m in markers]))
    default = None if required else parameter.default
    if kind is Task:
        return Parameter(name, "Task", "task", required, default)
    text, plain = _spell(kind)
    return Parameter(name, text, "value", required, default, plain=plain)


def _marker(marker: Any) -> tuple[str, tuple[str, ...]]:
    kind = marker if isinstance(marker, type) else type(marker)
    if (
        not issubclass(kind, ReadOnly | ReadWrite | Marker)
        or kind.__name__ not in signature.MARKERS
    ):
        raise ValueError(f"{marker!r} is not a grant. Use {', '.join(signature.MARKERS)}.")
    return kind.__name__, getattr(marker, "values", ())


def _mentions_grant(kind: Any) -> bool:
    return (
        any(kind is ours for ours in (GitRepo, Task, ReadOnly, ReadWrite))
        or isinstance(kind, Marker)
        or any(map(_mentions_grant, get_args(kind)))
    )


def _spell(kind: Any) -> tuple[str, bool]:
    """A type as text, and whether that text alone gives the type back."""
    if _mentions_grant(kind):
        raise ValueError(signature.NESTED)
    text = kind.__name__ if isinstance(kind, type) else repr(kind)
    text = re.sub(r"\b(?:[A-Za-z_]\w*\.|<locals>\.)+(?=[A-Za-z_])", "", text)
    text = text.replace("NoneType", "None")
    return text, bool(plain_type(text) == kind)
