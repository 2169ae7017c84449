"""The program that imports a task inside the jail. It answers in JSON on descriptor 3."""

from __future__ import annotations

import base64
import importlib.util
import inspect
import json
import linecache
import os
import pickle
import site
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.tasks import reflection
from shepherd_ls.runtime.tasks.grants import GitRepo
from shepherd_ls.runtime.tasks.shape import Misfit, Shape, to_json

Json = dict[str, Any]
CHANNEL = 3


def serve(request: Json) -> None:
    os.set_inheritable(CHANNEL, False)
    status = 0
    answer: Json
    try:
        # Found before the task's code can change folder.
        repos = {name: GitRepo(Path(path).resolve()) for name, path in request["repos"].items()}
        function, shapes = _load(request["code"])
        for name in request.get("args", {}).keys() - shapes.keys():
            raise UsageError(f"The type of {name} hides a grant. Write it out in the task's file.")
        if request["do"] == "check":
            values = reflection.defaults(function) | request["args"]
            answer = {"value": check(shapes, values, request["args"])}
        elif request["do"] == "result":
            answer = {"value": shapes["return"].answer(request["text"])}
        else:
            values = {name: shapes[name].load(value) for name, value in request["args"].items()}
            answer = {"value": _run(function, values | repos, shapes["return"])}
    except Misfit as misfit:
        answer, status = {"misfit": str(misfit)}, 1
    except UsageError as error:
        answer, status = {"error": str(error)}, 1
    except Exception as error:
        _report(error)
        answer, status = {"error": f"{type(error).__name__}: {error}"}, 1
    with open(CHANNEL, "w") as channel:
        channel.write("\n" + json.dumps(answer))
    sys.exit(status)


def check(shapes: dict[str, Shape], values: Json, given: Json) -> Json:
    """The arguments as JSON, and the result's schema. A default is shown but not judged."""
    args = {}
    for name in (name for name in shapes if name in values):
        try:
            args[name] = (shapes[name].argument if name in given else to_json)(values[name])
        except Misfit as misfit:
            if name in given:
                raise Misfit(f"argument {name} does not fit: {misfit}") from misfit
            args[name] = repr(values[name])
    return {"args": args, "schema": shapes["return"].schema()}


def _run(function: Callable[..., Any], arguments: Json, returns: Shape) -> Any:
    try:
        result = function(**arguments)
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
    except SystemExit as exit:
        if exit.code:
            raise
        result = None
    return returns.dump(result)


def _report(error: Exception) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def _load(code: Json) -> tuple[Callable[..., Any], dict[str, Shape]]:
    sys.path += [os.path.abspath(folder) for folder in code["path"]]
    packages = f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    if os.path.isdir(packages):
        site.addsitedir(os.path.abspath(packages))
    sys.meta_path.append(_Carried(code["modules"]))
    if "pickle" in code:
        if code["python"] != list(sys.version_info[:2]):
            version = ".".join(map(str, code["python"]))
            raise UsageError(f"It was defined under Python {version}. Start a new run.")
        function, shapes = pickle.loads(base64.b64decode(code["pickle"]))
        return function, shapes
    module = sys.modules["shepherd_tasks"] = ModuleType("shepherd_tasks")
    _execute(code, module)
    task = getattr(module, code["name"])
    return task.function, reflection.shapes(task)


def _execute(code: Json, module: ModuleType) -> None:
    source, file = code["source"], os.path.abspath(code["file"])
    linecache.cache[file] = (len(source), None, [f"{line}\n" for line in source.split("\n")], file)
    module.__file__ = file
    exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)


class _Carried:
    """Imports the caller's own modules, which are on no path in the jail."""

    def __init__(self, modules: Json) -> None:
        self.modules = modules

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        if "source" in self.modules[name]:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        folder = Path(self.modules[name]["folder"])
        if (folder / "__init__.py").exists():
            return importlib.util.spec_from_file_location(name, folder / "__init__.py")
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _execute(self.modules[module.__name__], module)
