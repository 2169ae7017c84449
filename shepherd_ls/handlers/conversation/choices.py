"""What the pickers beside a prompt offer. No project code is run."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from shepherd_ls.handlers.conversation import consent
from shepherd_ls.handlers.conversation.items import Item
from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.agents.listing import offered
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.host_code import PROJECT_FILE
from shepherd_ls.runtime.plainfile import read_plain
from shepherd_ls.runtime.providers.credentials import SET_UP, has_key, is_set_up
from shepherd_ls.runtime.providers.scripted import Scripted
from shepherd_ls.runtime.settings import URL_VARIABLES, Settings, config_home, on_service
from shepherd_ls.runtime.tasks.signature import Parameter, TaskInfo

if TYPE_CHECKING:
    from shepherd_ls.runtime.workspace import Workspace

_RECENT_RUNS = 50
_EFFECTS = ("irreversible", "compensable")


@dataclass(frozen=True)
class Ask:
    field: str
    """A dotted path into the argument of `shepherd.run`."""
    title: str
    type: Literal["text", "number", "list"] = "text"
    required: bool = True
    hint: str = ""
    """For an empty field: the type, or the default."""
    choices: list[str] | None = None
    """All the values that it takes, if they are few."""


@dataclass(frozen=True)
class Choice:
    title: str
    detail: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    asks: list[Ask] = field(default_factory=list)
    default: bool = False


@dataclass(frozen=True)
class Choices:
    models: list[Choice]
    tasks: list[Choice]
    supervision: list[Choice]
    effects: list[Choice]
    trust: Item | None
    problem: str | None


_MODEL = Ask("model", "The model's id")
_CHECK = Ask("check", "The command that judges the work", hint="pytest -q")
_SUPERVISION = [
    Choice("No supervision", default=True),
    Choice(
        "Guard",
        "Revert a step that breaks a rule",
        asks=[
            Ask("guard.protect", "Paths that must not change", "list", False, "tests/**, *.lock"),
            Ask("guard.check", "A command that must keep passing", "text", False, "pytest -q"),
            Ask("guard.max_bytes", "The most bytes that the changes may reach", "number", False),
        ],
    ),
    Choice(
        "Model supervisor",
        "A second model watches each step",
        asks=[Ask("supervise", "What it should watch for")],
    ),
    Choice(
        "Best of N",
        "Make several attempts, and propose the best",
        asks=[Ask("best_of", "How many attempts", "number"), _CHECK],
    ),
    Choice(
        "As a pair",
        "Two workers, and one merged and checked proposal",
        {"pair": ["", ""]},
        [Ask("pair.1", "What the second worker does"), _CHECK],
    ),
]


def choices(workspace: Workspace, folder: str) -> Choices:
    problem, models = None, []
    try:
        settings = workspace.settings
        models = list(_models(workspace, settings))
        if not is_set_up(settings) and offered(settings) == BUILTIN:
            problem = f"No model is set up: {SET_UP[settings.provider]}."
    except UsageError as error:
        problem = str(error)
    tasks = [each for each in workspace.tasks() if not each.problems]
    supervisors, effects = [], []
    for function in _host_functions(workspace.root):
        name, detail = function.name, _summary(ast.get_docstring(function) or "")
        marks = (ast.unparse(getattr(each, "func", each)) for each in function.decorator_list)
        if any(mark.rpartition(".")[2] in _EFFECTS for mark in marks):
            effects.append(Choice(name, detail, {"effects": [name]}))
        elif [each.arg for each in function.args.args] == ["run", "step"]:
            supervisors.append(Choice(name, detail, {"supervisor": name}))
    return Choices(
        models=models,
        tasks=[_task(each, [it.name for it in tasks]) for each in tasks],
        supervision=[*_SUPERVISION, *supervisors],
        effects=effects,
        trust=consent.request(workspace.root, folder),
        problem=problem,
    )


def _models(workspace: Workspace, settings: Settings) -> Iterator[Choice]:
    """The models that the user has named. No list of ours would stay true of their account.

    Each choice names its service, since the conversation that takes it may be on another.
    """
    own, usual = (settings.provider, settings.model), {"provider": settings.provider}
    detail = f"{settings.provider}, from your settings"
    yield Choice(settings.model, detail, usual | {"model": settings.model}, default=True)
    used = (run.log.record().details for run in workspace.runs()[:_RECENT_RUNS])
    named = [(each.service, each.model) for each in used if each.model != Scripted.model]
    named += [(settings.provider, model) for model in settings.prices]
    for service, model in dict.fromkeys(named):
        if service and model and (service, model) != own:
            yield Choice(model, service, {"provider": service, "model": model})
    yield Choice("Another model…", settings.provider, usual, [_MODEL])
    for other in URL_VARIABLES:
        there = on_service(settings, other)
        if other != settings.provider and (there.base_url or has_key(there)):
            yield Choice(f"A model of {other}…", other, {"provider": other}, [_MODEL])


def _task(info: TaskInfo, names: list[str]) -> Choice:
    asks = [
        Ask(
            f"args.{each.name}",
            each.name,
            required=each.required,
            hint=each.type if each.required else f"{each.type} = {each.default}",
            choices=names if each.kind == "task" else _values(each),
        )
        for each in info.parameters
        if each.grant is None and each.name != "prompt"
    ]
    return Choice(info.name, _summary(info.doc), {"task": info.name}, asks, info.name == "edit")


def _values(parameter: Parameter) -> list[str] | None:
    if parameter.type == "bool":
        return ["true", "false"]
    return list(map(str, parameter.choices)) if parameter.choices else None


def _summary(doc: str) -> str:
    return " ".join(doc.partition("\n\n")[0].split())


def _host_functions(root: Path) -> list[ast.FunctionDef]:
    found: dict[str, ast.FunctionDef] = {}
    for path in (root / PROJECT_FILE, config_home() / "host.py"):
        with suppress(SyntaxError, ValueError, RecursionError, UsageError):  # A run reports it.
            tree = ast.parse(read_plain(path) or b"")
            found |= {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
    return [function for name, function in found.items() if not name.startswith("_")]
