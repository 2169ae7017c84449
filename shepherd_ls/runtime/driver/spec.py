"""What a run is, as one value. Python, the command line and the editors all build it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.effects.python import Effect
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.settings import URL_VARIABLES, Service

if TYPE_CHECKING:
    from shepherd_ls.runtime.jail.policy import Policy
    from shepherd_ls.runtime.jail.stdio.request import Stdio
    from shepherd_ls.runtime.providers.provider import Provider
    from shepherd_ls.runtime.supervision.protocols import MetaAgent, Supervisor
    from shepherd_ls.runtime.tasks.task import Task


UNNAMED = "a Python object"
"""Store format 1 kept no name for a supervisor."""


@dataclass(frozen=True)
class Missing:
    """Stands for a Python object that only the program which began the run had."""

    name: str


@dataclass(frozen=True)
class RunSpec:
    """A fork or a resume is described by one too, in which only what is to change is set."""

    task: Task | str | None = None
    prompt: str | None = None
    images: Sequence[str | os.PathLike[str]] = ()
    """Files that go with the prompt. The step that takes the prompt stores their bytes."""
    args: Mapping[str, Any] | None = None
    bindings: Mapping[str, Any] | None = None
    command: Sequence[str] | None = None
    """Runs in place of a task, with no model."""
    stdio: Stdio | None = None
    """The command's input and terminal. They are the starter's, so they are never stored."""
    grants: Policy | None = None
    """What the task's signature allows. It is worked out when the run starts."""
    provider: Provider | Service | Missing | None = None
    """A service's name or an object. None follows the settings, whenever the run goes on."""
    model: str | None = None
    """Set only if the user named one for this run. Else the run follows the settings."""
    supervisors: tuple[Supervisor | Missing, ...] = ()
    effects: tuple[Effect | str, ...] = ()
    meta: MetaAgent | Missing | None = None
    attended: bool | None = None
    """Someone will answer `approve` or `deny`, so an irreversible effect may wait."""
    agent: str | None = None
    """Whose loop takes the turns. With `stdio` and no command, its terminal interface opens."""

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, str | None):
            raise UsageError(f"The prompt should be text, not {self.prompt!r:.60}.")
        given = self.images
        if isinstance(given, str) or not all(isinstance(e, str | os.PathLike) for e in given):
            raise UsageError('`images` is a list of paths, such as ["shot.png"].')
        object.__setattr__(self, "images", tuple(map(os.fspath, given)))
        if not isinstance(self.agent, str | None) or self.agent == "":
            raise UsageError("An agent is given by its name. See `shepherd-ls agents`.")
        if self.provider and self.agent not in (None, BUILTIN):
            raise UsageError(
                f"{self.agent} calls its model by itself, so it takes no provider or script. "
                "Give one or the other."
            )
        if isinstance(self.provider, str):
            service_named(self.provider)
        if self.command is not None:
            object.__setattr__(self, "command", checked_argv(self.command))
        elif self.stdio and not (self.agent and self.stdio.terminal):
            raise UsageError("Only a command takes `stdin`. Give an agent its input in the prompt.")
        if not all(callable(each) or isinstance(each, Missing) for each in self.supervisors):
            raise UsageError("A supervisor is a function of a run and a step. Pass one, or a list.")
        if not all(isinstance(each, Effect | str) for each in self.effects):
            raise UsageError("An effect is a function under @compensable or @irreversible.")
        if not (callable(self.meta) or isinstance(self.meta, Missing | None)):
            raise UsageError("A meta-agent is a function of a run. Pass one, such as sp.BestOf.")

    @property
    def names_agent(self) -> bool:
        """Whether it says anything that only a model could act on."""
        return bool(self.prompt or self.provider or self.model or self.agent)

    def has_effect(self, name: str) -> bool:
        return any(name == (each if isinstance(each, str) else each.name) for each in self.effects)


def name_of(value: object) -> str:
    """What a Python object is recorded as."""
    name = value.name if isinstance(value, Missing) else getattr(value, "__name__", None)
    return name or type(value).__name__


def as_tuple(
    supervisor: Callable[..., Any] | Sequence[Callable[..., Any]] | None,
) -> tuple[Supervisor, ...]:
    if supervisor is None:
        return ()
    return tuple(supervisor) if isinstance(supervisor, Sequence) else (supervisor,)


def service_named(name: str) -> Service:
    for service in URL_VARIABLES:
        if service == name:
            return service
    raise UsageError(f"{name!r:.60} is not a provider. Use one of {', '.join(URL_VARIABLES)}.")


def checked_argv(argv: object) -> list[str]:
    words = [str(word) for word in argv] if isinstance(argv, list | tuple) else []
    if not words or not words[0] or any("\0" in word for word in words):
        raise UsageError('A command is a list of words, such as ["ruff", "format", "."].')
    return words
