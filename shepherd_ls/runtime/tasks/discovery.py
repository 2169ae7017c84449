"""Finding a workspace's tasks: the project's, then the user's, then the built-in ones."""

from __future__ import annotations

import io
import os
import tokenize
from dataclasses import replace
from functools import cache
from pathlib import Path

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.plainfile import decode, read_plain
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.tasks.reading import parse_tasks
from shepherd_ls.runtime.tasks.signature import Origin, Problem, TaskInfo

__all__ = [
    "TaskInfo",
    "builtin_tasks",
    "find_task",
    "find_tasks",
    "is_tasks_file",
    "parse_tasks",
    "read_tasks",
]


def find_tasks(root: Path) -> list[TaskInfo]:
    """Every task that a name can reach, and every file that could not be read."""
    found: dict[object, TaskInfo] = {}
    for info in (*_in(root / trust.FOLDER, "project"), *_in(config_home(), "user")):
        first = found.setdefault(_key(info.name) if info.source else info.path, info)
        if first.origin == info.origin and first.path != info.path:
            message = f"{info.path} defines {info.name} too. Rename one."
            first.problems.append(Problem(first.line, 0, message))
    for info in builtin_tasks():
        found.setdefault(_key(info.name), info)
    return list(found.values())


def find_task(root: Path, name: str) -> TaskInfo:
    """The task of this name, in which `-` and `_` are the same."""
    tasks = find_tasks(root)
    for info in tasks:
        if _key(info.name) == _key(name):
            return info
    if broken := next((info for info in tasks if not info.source), None):
        line, _, message = broken.problems[0]
        raise UsageError(f"No task named {name!r} was found. {broken.path}:{line + 1}: {message}")
    if " " in name.strip():
        raise UsageError(f"There is no task named {name!r}. To give instructions, use --prompt.")
    names = ", ".join(info.name for info in tasks)
    raise UsageError(f"There is no task named {name!r}. Use one of {names}.")


def builtin_tasks() -> list[TaskInfo]:
    return [replace(info, name=_key(info.name)) for info in _read_builtin()]


@cache
def _read_builtin() -> list[TaskInfo]:
    return _read(Path(__file__).with_name("builtin.py"), "builtin")


def read_tasks(data: bytes, path: Path, origin: Origin) -> list[TaskInfo]:
    """The tasks in a file's bytes, however it was saved."""
    try:
        source = decode(data, path, _declared_encoding(data))
    except UsageError as error:
        return [_unreadable(path, origin, error)]
    return [replace(info, origin=origin, data=data) for info in parse_tasks(source, path)]


def is_tasks_file(root: Path, path: Path | str) -> bool:
    """Whether tasks are looked for in this file, which need not exist yet."""
    file = Path(os.path.normpath(root / path))
    return file.suffix == ".py" and any(
        file == folder / "tasks.py" or (file.parent == folder / "tasks" and file.name[0] != ".")
        for folder in (root / trust.FOLDER, config_home())
    )


def _key(name: str) -> str:
    return name.replace("_", "-")


def _in(folder: Path, origin: Origin) -> list[TaskInfo]:
    try:
        names = sorted(os.listdir(folder / "tasks"))
    except OSError:
        names = []
    files = [folder / "tasks" / name for name in names if name.endswith(".py") and name[0] != "."]
    return [info for path in (folder / "tasks.py", *files) for info in _read(path, origin)]


def _read(path: Path, origin: Origin) -> list[TaskInfo]:
    try:
        data = read_plain(path)
    except UsageError as error:
        return [_unreadable(path, origin, error)]
    return [] if data is None else read_tasks(data, path, origin)


def _unreadable(path: Path, origin: Origin, error: UsageError) -> TaskInfo:
    return TaskInfo(path.name, path, origin, problems=[Problem(0, 0, str(error))])


def _declared_encoding(data: bytes) -> str:
    try:
        return tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    except (SyntaxError, ValueError):
        return "utf-8"
