"""A run's options as flat JSON values, which is how the command line and the editors give them.

Every rule on which options go together is here, so that no client has to know one.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.errors import UsageError

if TYPE_CHECKING:
    from shepherd_ls.runtime.driver.spec import RunSpec
    from shepherd_ls.runtime.providers.scripted import Scripted
    from shepherd_ls.runtime.settings import Service
    from shepherd_ls.runtime.supervision.protocols import MetaAgent, Supervisor

MOST_ATTEMPTS = 16


@dataclass
class GuardOptions:
    closed: ClassVar[bool] = True
    """A rule that is misspelled would guard nothing, so it is not passed over as unknown."""
    protect: list[str] | None = None
    max_bytes: int | None = None
    check: str | None = None


@dataclass
class RunOptions:
    task: str | None = None
    prompt: str | None = None
    args: dict[str, Any] | None = None
    bindings: dict[str, str] | None = None
    provider: str | None = None
    model: str | None = None
    script: list[Any] | None = None
    command: list[str] | str | None = None
    effects: list[str] | None = None
    guard: GuardOptions | None = None
    supervise: str | None = None
    supervisor: str | None = None
    best_of: int | None = None
    pair: list[str] | None = None
    check: str | None = None
    scripts: list[Any] | None = None
    images: list[str] | None = None
    agent: str | None = None
    agents: list[str] | None = None

    def spec(self, root: Path, *, attended: bool) -> RunSpec:
        from shepherd_ls.runtime.driver.spec import RunSpec

        meta = self._meta()
        script = self.scripts[0] if self.scripts and not meta else self.script
        return RunSpec(
            task=self.task,
            prompt=self.prompt,
            images=self.images or (),
            args=self.args,
            bindings=self.bindings,
            command=None if self.command is None else argv_of(self.command),
            provider=provider_of(script, self.provider),
            model=self.model,
            supervisors=self._supervisors(root),
            effects=tuple(self.effects or ()),
            meta=meta,
            attended=attended,
            agent=self.agent or next(iter(self.agents or ()), None),
        )

    def check_values(self) -> None:
        """Refuse a value that is wrong whatever else is given, so a form can ask as it goes."""
        provider_of(None, self.provider)
        if self.best_of is not None and not 1 <= self.best_of <= MOST_ATTEMPTS:
            raise UsageError(f"Best of N takes 1 to {MOST_ATTEMPTS} attempts, not {self.best_of}.")
        if self.pair and len(self.pair) != 2:
            raise UsageError(f"A pair takes two prompts, not {len(self.pair)}.")
        if self.guard and self.guard.max_bytes is not None and self.guard.max_bytes < 0:
            raise UsageError(f"A guard's size limit is 0 or more, not {self.guard.max_bytes}.")

    def _meta(self) -> MetaAgent | None:
        from shepherd_ls.runtime.providers.scripted import Scripted
        from shepherd_ls.runtime.supervision.best_of import BestOf
        from shepherd_ls.runtime.supervision.pair import Pair

        self.check_values()
        scripts, agents = self.scripts or [], tuple(self.agents or ())
        if self.best_of is None and not self.pair:
            if self.check:
                raise UsageError("--check goes with --best-of or --pair. For one run, use --guard.")
            if len(scripts) + (self.script is not None) > 1:
                raise UsageError("Several scripts go with --best-of or --pair. Give --script once.")
            if len(agents) > 1:
                raise UsageError("Several agents go with --best-of or --pair. Give --agent once.")
            return None
        if self.best_of and self.pair:
            raise UsageError("A run is either best of N or a pair. Choose one.")
        if not self.check:
            raise UsageError("Best of N and pair need a check, such as `pytest -q`. Give one.")
        if len(scripts) not in (0, count := self.best_of or 2):
            raise UsageError(f"Give one script for each of the {count} attempts.")
        if len(agents) not in (0, 1, count):
            raise UsageError(f"Give one agent for all, or one for each of the {count} attempts.")
        if scripts and set(agents) - {BUILTIN}:
            raise UsageError(
                "A script stands in for the built-in agent's model. Leave out --agent."
            )
        agents = agents if len(agents) > 1 else ()
        providers = [Scripted(turns) for turns in scripts]
        if self.pair:
            return Pair(self.pair, self.check, providers, agents=agents)
        return BestOf(count, self.check, providers, agents)

    def _supervisors(self, root: Path) -> tuple[Supervisor, ...]:
        from shepherd_ls.runtime.supervision.guard import Guard
        from shepherd_ls.runtime.supervision.model_supervisor import ModelSupervisor
        from shepherd_ls.runtime.supervision.named import Named

        found: list[Supervisor] = []
        if self.guard and self.guard != GuardOptions():
            found.append(Guard(self.guard.protect or [], self.guard.max_bytes, self.guard.check))
        if self.supervise:
            found.append(ModelSupervisor(self.supervise))
        if self.supervisor:
            found.append(Named(root, self.supervisor))
        return tuple(found)


def provider_of(script: list[Any] | None, service: str | None) -> Scripted | Service | None:
    from shepherd_ls.runtime.driver.spec import service_named
    from shepherd_ls.runtime.providers.scripted import Scripted

    if script is None:
        return None if service is None else service_named(service)
    if service is not None:
        raise UsageError("A script stands in for the model, so it takes no provider. Give one.")
    return Scripted(script)


def argv_of(command: list[str] | str) -> list[str]:
    if not command:
        raise UsageError('`command` is empty. Give an argv such as ["pytest", "-q"].')
    return ["sh", "-c", command] if isinstance(command, str) else command
