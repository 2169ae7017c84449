"""A task with its arguments and folders: all that a run needs, now or in a later process."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.git.message import without_message
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.tasks import code as packing
from shepherd_ls.runtime.tasks import reflection
from shepherd_ls.runtime.tasks.binding import bind, check_folder, needing_consent
from shepherd_ls.runtime.tasks.code import Execute, Finished, Json
from shepherd_ls.runtime.tasks.discovery import builtin_tasks, find_task
from shepherd_ls.runtime.tasks.message import first_message, title_of
from shepherd_ls.runtime.tasks.shape import TEXT, Misfit, Shape, plain_type, to_json
from shepherd_ls.runtime.tasks.signature import Parameter, TaskInfo
from shepherd_ls.runtime.tasks.task import Task

__all__ = ["BodyOutcome", "Call", "Execute", "Misfit", "prepare"]


class BodyOutcome(NamedTuple):
    output: str
    exit_code: int
    result: Any
    error: str | None


@dataclass(frozen=True)
class Call:
    name: str
    root: Path
    policy: Policy
    doc: str
    has_body: bool
    args: Json
    """What the caller gave."""
    defaults: Json
    repos: dict[str, str]
    note: str | None
    """The caller's prompt, for a task that has no parameter of that name."""
    returns: str
    plain_result: bool
    schema: Json | None = None
    code: Json | None = field(default=None, repr=False)
    unchecked: bool = False
    """Whether `checked` still has to import the task."""
    oversees: str | Task | None = None
    worker_args: Json = field(default_factory=dict)
    worker_bindings: Json = field(default_factory=dict)
    consented: list[str] = field(default_factory=list)
    """The hosts and folders that it reaches only by the user's consent."""

    @property
    def title(self) -> str:
        return title_of(self.name, self.args, self.note)

    @property
    def prompt(self) -> str:
        """The agent's first message. Equal calls give equal bytes, wherever the workspace is."""
        values = self.defaults | self.args
        if self.oversees:
            return first_message(self.doc, values, self.note)
        return first_message(self.doc, values, self.note, self.repos, self.policy, self.schema)

    def checked(self, execute: Execute) -> Call:
        """This call, after the checks that need the task's own types."""
        if not self.unchecked:
            return self
        value = self._value(execute, "check", args=self.args)
        if not isinstance(value, dict) or not all(
            isinstance(value.get(part), dict) for part in ("args", "schema")
        ):
            raise UsageError(f"Task {self.name} wrote to descriptor 3. Leave that one alone.")
        return replace(
            self,
            args={name: value["args"].get(name) for name in self.args},
            defaults={name: value["args"].get(name) for name in self.defaults},
            schema=self.schema if self.plain_result else value["schema"],
            unchecked=False,
        )

    def check_result(self, text: str, execute: Execute) -> Any:
        """The result in an agent's last message, as JSON. `Misfit` has words for the agent."""
        if self.plain_result and self.returns in TEXT:
            return without_message(text)
        try:
            if self.plain_result:
                return Shape(plain_type(self.returns)).answer(text)
            return self._value(execute, "result", text=text)
        except Misfit as misfit:
            raise Misfit(
                f"Your last message does not fit the task's result type, {self.returns}: {misfit}. "
                f"Answer again with only a JSON value of this schema: {json.dumps(self.schema)}"
            ) from misfit

    def run_body(self, execute: Execute) -> BodyOutcome:
        answer, outcome = self._ask(execute, "body", args=self.args)
        output = outcome.output.decode(errors="replace")
        if "value" in answer and outcome.exit_code == 0:
            return BodyOutcome(output, 0, answer["value"], None)
        if "misfit" in answer:
            error = f"Task {self.name} did not return {self.returns}: {answer['misfit']}."
        else:
            error = f"Task {self.name} failed: {answer.get('error', outcome.exit_code)}"
        return BodyOutcome(output, outcome.exit_code or 1, None, _one_line(error))

    def to_json(self) -> Json:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return values | {
            "root": str(self.root),
            "policy": self.policy.to_json(),
            "oversees": getattr(self.oversees, "name", self.oversees),
            "worker_args": {name: to_json(value) for name, value in self.worker_args.items()},
            "worker_bindings": {name: str(path) for name, path in self.worker_bindings.items()},
        }

    @staticmethod
    def from_json(values: Json) -> Call:
        parts: Json = {"root": Path(values["root"]), "policy": Policy.from_json(values["policy"])}
        known = {each.name: values[each.name] for each in fields(Call) if each.name in values}
        return Call(**(known | parts))

    def _ask(self, execute: Execute, do: str, **request: Any) -> tuple[Json, Finished]:
        assert self.code is not None
        return packing.ask_guest(execute, self.root, self.code, do=do, repos=self.repos, **request)

    def _value(self, execute: Execute, do: str, **request: Any) -> Any:
        answer, _ = self._ask(execute, do, **request)
        if "value" in answer:
            return answer["value"]
        if "misfit" not in answer:
            raise UsageError(_one_line(f"Cannot load task {self.name}: {answer.get('error')}"))
        if do == "result":
            raise Misfit(_one_line(answer["misfit"]))
        raise UsageError(_one_line(f"Task {self.name}: {answer['misfit']}."))


def prepare(
    root: Path,
    task: Task | str | None,
    *,
    prompt: str | None = None,
    args: Mapping[str, Any] | None = None,
    bindings: Mapping[str, Any] | None = None,
) -> Call:
    """Check all that can be checked without running any of the project's code."""
    root = root.resolve()
    info = _lookup(root, task)
    given, note = _with_prompt(info, _named("args", args), prompt)
    folders = _named("bindings", bindings)
    oversees, worker_args, worker_bindings = None, {}, {}
    if worker := next((each for each in info.parameters if each.kind == "task"), None):
        oversees = given.pop(worker.name, worker.default)
        if not isinstance(oversees, str | Task):
            raise UsageError(
                f"Task {info.name} needs a task to oversee. Name it with --arg {worker.name}=TASK."
            )
        own = {each.name for each in info.parameters}
        worker_args = {name: given.pop(name) for name in list(given) if name not in own}
        worker_bindings = {name: folders.pop(name) for name in list(folders) if name not in own}
        if note is not None:
            worker_args["prompt"], note = note, None
    values = {each.name: each for each in info.parameters if each.kind == "value"}
    given = _matched(info, values, given)
    repos, policy = bind(root, info, folders)

    live = isinstance(task, Task)
    if isinstance(task, Task):
        shapes = reflection.shapes(task)
    else:
        shapes = {name: Shape(plain_type(p.type)) for name, p in values.items() if p.plain}
        if info.plain_result:
            shapes["return"] = Shape(plain_type(info.returns))
    given = {name: _argument(info, values[name], shapes, value) for name, value in given.items()}
    unchecked = not live and not (info.plain_result and all(p.plain for p in values.values()))
    code = None
    if info.has_body or unchecked or not info.plain_result:
        if isinstance(task, Task):
            code = packing.pack_object(root, task, shapes)
        else:
            code = packing.pack_source(root, info)
        policy = replace(policy, toolchain=packing.toolchain(root, code))
    is_text = info.plain_result and info.returns in TEXT
    return Call(
        name=info.name,
        root=root,
        policy=policy,
        doc=info.doc,
        has_body=info.has_body,
        args=given,
        defaults={name: _shown(p.default) for name, p in values.items() if name not in given},
        repos=repos,
        note=note,
        returns=info.returns,
        plain_result=info.plain_result,
        schema=None if is_text or "return" not in shapes else shapes["return"].schema(),
        code=code,
        unchecked=unchecked,
        oversees=oversees,
        worker_args=worker_args,
        worker_bindings=worker_bindings,
        consented=needing_consent(root, info, folders),
    )


def check_argument(root: Path, task: str, name: str, value: Any) -> None:
    """Refuse one value, whatever else is given. The project's own types are not checked."""
    info = _lookup(root, task)
    if name == "prompt" or any(each.kind == "task" for each in info.parameters):
        return
    values = {p.name: replace(p, required=False) for p in info.parameters if p.kind == "value"}
    for known in _matched(info, values, {name: value}):
        if (parameter := values[known]).plain:
            _argument(info, parameter, {known: Shape(plain_type(parameter.type))}, value)


def check_binding(root: Path, task: str, name: str, folder: str) -> None:
    info = _lookup(root, task)
    if not any(each.kind == "task" for each in info.parameters):
        check_folder(root, info, name, folder)


def _lookup(root: Path, task: object) -> TaskInfo:
    if task is None:
        return next(info for info in builtin_tasks() if info.name == "edit")
    if isinstance(task, Task):
        return reflection.describe(task)
    if not isinstance(task, str):
        raise UsageError(f"{task!r:.60} is not a task. Give a name, or a function under @task.")
    info = find_task(root, task)
    if info.problems:
        line, _, message = info.problems[0]
        raise UsageError(f"{info.path}:{line + 1}: {message}")
    return info


def _named(what: str, values: object) -> Json:
    if values is None:
        return {}
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise UsageError(f"`{what}` should map names to values, not be {values!r:.60}.")
    return dict(values)


def _with_prompt(info: TaskInfo, given: Json, prompt: object) -> tuple[Json, str | None]:
    """A prompt fills the parameter of that name; without one, it is added to the contract."""
    if prompt is not None and "prompt" in given:
        raise UsageError("The prompt is given twice, once as an argument. Keep one.")
    if any(each.name == "prompt" and each.kind == "value" for each in info.parameters):
        return (given if prompt is None else given | {"prompt": prompt}), None
    prompt = given.pop("prompt", prompt)
    if prompt is not None and not isinstance(prompt, str):
        raise UsageError(f"The prompt should be text, not {prompt!r:.60}.")
    if prompt and info.has_body:
        raise UsageError(f"Task {info.name} has a body, so no agent reads a prompt. Leave it out.")
    return given, prompt or None


def _matched(info: TaskInfo, values: Mapping[str, Parameter], given: Json) -> Json:
    """The arguments in the order of the signature, all known and none missing."""
    given = {name.replace("-", "_"): value for name, value in given.items()}
    for name in given:
        if name in info.grants:
            raise UsageError(f"{name} is a repository of {info.name}. Use --bind {name}=DIR.")
        if name not in values:
            cure = f"It takes {', '.join(values)}." if values else "It takes none."
            raise UsageError(f"Task {info.name} has no argument {name!r}. {cure}")
    for name, parameter in values.items():
        if parameter.required and name not in given:
            option = "--prompt TEXT" if name == "prompt" else f"--arg {name}=VALUE"
            raise UsageError(
                f"Task {info.name} needs {name} ({parameter.type}). Give it with {option}."
            )
    return {name: given[name] for name in values if name in given}


def _argument(info: TaskInfo, parameter: Parameter, shapes: Mapping[str, Shape], value: Any) -> Any:
    try:
        shape = shapes.get(parameter.name)
        return shape.argument(value) if shape else to_json(value)
    except Misfit as misfit:
        raise UsageError(
            f"Argument {parameter.name} of task {info.name} should be {parameter.type}, "
            f"not {value!r:.60}: {misfit}."
        ) from misfit


def _shown(default: Any) -> Any:
    try:
        return to_json(default)
    except Misfit:
        return type(default).__name__  # Its repr may hold an address, which differs by run.


def _one_line(text: object) -> str:
    return " ".join(str(text).split())[:1000]
