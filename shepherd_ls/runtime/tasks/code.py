"""Packing a task's code for the jail, and asking the guest program there to use it."""

from __future__ import annotations

import ast
import base64
import dis
import importlib.util
import io
import json
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Protocol

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.plainfile import decode, read_plain
from shepherd_ls.runtime.tasks.shape import Misfit, Shape
from shepherd_ls.runtime.tasks.signature import TaskInfo
from shepherd_ls.runtime.tasks.task import Task

Json = dict[str, Any]
PACKAGE = Path(__file__).resolve().parents[2]

# The package is loaded by its own folder: the folder above it is not the jail's to read.
BOOT = """\
import importlib.util, json, os, sys
request = json.loads(sys.stdin.buffer.read())
sys.path += [os.path.abspath(folder) for folder in request["libraries"]]
start = os.path.abspath(request["package"] + "/__init__.py")
spec = importlib.util.spec_from_file_location("shepherd_ls", start)
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
importlib.import_module("shepherd_ls.runtime.tasks.guest").serve(request)
"""

_registry = threading.Lock()


class Finished(Protocol):
    @property
    def output(self) -> bytes: ...
    @property
    def exit_code(self) -> int: ...
    @property
    def channel(self) -> bytes: ...


Execute = Callable[[Sequence[str], bytes], Finished]


def ask_guest(execute: Execute, root: Path, code: Json, **request: Any) -> tuple[Json, Finished]:
    """Run the guest. Its answer comes from the jail, so it is JSON and may be anything."""
    request |= {
        "code": code,
        "package": _portable(root, PACKAGE),
        "libraries": [_portable(root, folder) for folder in _libraries()],
    }
    python = _portable(root, Path(sys.executable))
    outcome = execute([python, "-I", "-B", "-u", "-c", BOOT], json.dumps(request).encode())
    try:
        answer = json.loads(outcome.channel.rstrip().rpartition(b"\n")[2], parse_constant=int)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        last = outcome.output.decode(errors="replace").strip().rpartition("\n")[2]
        answer = {"error": f"Python ended with status {outcome.exit_code}. {last[:300]}".strip()}
    return answer, outcome


def toolchain(root: Path, code: Json) -> tuple[str, ...]:
    """The folders outside the workspace that the guest must read."""
    packages = [Path(each["folder"]) for each in code["modules"].values() if "folder" in each]
    folders = (PACKAGE, Path(sys.prefix), Path(sys.base_prefix), *_libraries(), *packages)
    real = {(root / folder).resolve() for folder in folders}
    return tuple(
        sorted(
            str(folder)
            for folder in real
            if not folder.is_relative_to(root) and real.isdisjoint(folder.parents)
        )
    )


def pack_source(root: Path, info: TaskInfo) -> Json:
    assert info.path is not None
    code = {"name": info.name, "source": info.source, "file": _portable(root, info.path)}
    if info.origin == "project":
        return code | {"path": [_portable(root, info.path.parent), "."], "modules": {}}
    # The jail cannot read the user's config folder, so the file's neighbours travel with it.
    neighbours = {}
    for node in ast.walk(ast.parse(info.source)):
        imported = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module] if isinstance(node, ast.ImportFrom) else imported:
            path = info.path.with_name(f"{name}.py")
            if (data := read_plain(path)) is not None:
                neighbours[name] = {"source": decode(data, path), "file": path.name}
    return code | {"path": ["."], "modules": neighbours}


def pack_object(root: Path, task: Task, shapes: dict[str, Shape]) -> Json:
    """Pickle by value, since `__main__` and local functions cannot be imported elsewhere."""
    import cloudpickle
    from pydantic import BaseModel

    used: set[str] = set()

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            used.update(_modules_of(value))
            if isinstance(value, CodeType):
                used.update(_imported_by(value))
            elif isinstance(value, type) and issubclass(value, BaseModel) and value != BaseModel:
                # A model with forward references finishes lazily, by names that the jail lacks.
                value.model_rebuild(raise_errors=False)
            return super().reducer_override(value)

    home = sys.modules.get(task.function.__module__)
    buffer = io.BytesIO()
    with _registry:
        register = home and home.__name__ not in cloudpickle.list_registry_pickle_by_value()
        if register:
            cloudpickle.register_pickle_by_value(home)
        try:
            for shape in shapes.values():
                shape.schema()  # Built here, where the names in its annotations can be found.
            Pickler(buffer).dump((task.function, shapes))
        except Misfit as misfit:
            raise UsageError(f"Task {task.name} cannot run: {misfit}.") from misfit
        except Exception as error:
            raise UsageError(
                f"Task {task.name} cannot be sent to the jail: {error}. "
                "Create open files, locks and connections inside its body."
            ) from error
        finally:
            if register:
                cloudpickle.unregister_pickle_by_value(home)
    inner = [Path(os.path.abspath(entry)) for entry in sys.path]
    return {
        "name": task.name,
        "pickle": base64.b64encode(buffer.getvalue()).decode(),
        "python": list(sys.version_info[:2]),
        "path": [*(_portable(root, p) for p in inner if p.is_relative_to(root)), "."],
        "modules": _own_modules(root, used - {task.function.__module__}),
    }


def _own_modules(root: Path, names: set[str]) -> Json:
    """Of these modules and those that they use, the ones that the guest would not find."""
    reachable = (root, PACKAGE, Path(sys.prefix), Path(sys.base_prefix), *_libraries())
    found: Json = {}
    pending, seen = sorted(names), {"__main__", ""}
    for name in pending:
        if name in seen:
            continue
        seen.add(name)
        top = name.partition(".")[0]
        try:
            spec = importlib.util.find_spec(top)
        except (ImportError, ValueError):
            continue
        if spec is None or top in sys.stdlib_module_names:
            continue
        folder = next(iter(spec.submodule_search_locations or ()), None)
        path = Path(folder or spec.origin or "").resolve()
        if any(path.is_relative_to(each.resolve()) for each in reachable):
            continue
        if folder:
            found[top] = {"folder": str(path)}
        elif path.suffix == ".py":
            source = importlib.util.decode_source(path.read_bytes())
            found[top] = {"source": source, "file": path.name}
        for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
            pending += _modules_of(value)
    return found


def _modules_of(value: object) -> Iterator[str]:
    if isinstance(value, ModuleType):
        yield value.__name__
    elif isinstance(value, type | FunctionType) and isinstance(value.__module__, str):
        yield value.__module__


def _imported_by(code: CodeType) -> set[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "IMPORT_NAME"}
    return names.union(*(_imported_by(c) for c in code.co_consts if isinstance(c, CodeType)))


def _libraries() -> list[Path]:
    folders = (Path(entry) for entry in sys.path)
    return [p for p in folders if p.name in ("site-packages", "dist-packages") and p.is_dir()]


def _portable(root: Path, path: Path) -> str:
    """In the jail the workspace may lie elsewhere, so what is inside it is named from there."""
    return f"./{path.relative_to(root)}" if path.is_relative_to(root) else str(path)
