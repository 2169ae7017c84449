"""One external agent as it stands on this machine: its program, and its way to a model."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from shepherd_ls.runtime.agent_settings import BUILTIN, AgentSettings
from shepherd_ls.runtime.agents.claude import Claude
from shepherd_ls.runtime.agents.codex import Codex
from shepherd_ls.runtime.agents.installation import Installation
from shepherd_ls.runtime.agents.opencode import Opencode
from shepherd_ls.runtime.agents.profile import SCRATCH, Api, Profile
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.policy import Guest, Policy
from shepherd_ls.runtime.settings import Settings, on_service

PROFILES: dict[str, Profile] = {"claude": Claude(), "codex": Codex(), "opencode": Opencode()}
KEYS: dict[Api, tuple[str, ...]] = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "openai": ("OPENAI_API_KEY",),
}


def names(settings: Settings) -> list[str]:
    return list(dict.fromkeys((BUILTIN, *PROFILES, *settings.agents)))


@dataclass(frozen=True)
class Agent:
    name: str
    settings: Settings

    def __post_init__(self) -> None:
        if self.name == BUILTIN or self.name not in names(self.settings):
            raise UsageError(
                f"There is no external agent {self.name!r:.60}. Use one of "
                f"{', '.join(names(self.settings)[1:])}, or add `[agents.NAME]` to your settings."
            )

    @property
    def profile(self) -> Profile:
        return PROFILES.get(self.name) or Profile()

    @property
    def own(self) -> AgentSettings:
        return self.settings.agents.get(self.name) or AgentSettings()

    @property
    def title(self) -> str:
        return self.profile.title or self.name

    @property
    def installation(self) -> Installation:
        return Installation(self.name, self.profile)

    @cached_property
    def login(self) -> Path | None:
        """A sign-in goes before a key, since the user made it for this very agent."""
        return self.installation.login if self.installation.is_signed_in else None

    @cached_property
    def apis(self) -> tuple[Api, ...]:
        """Those that the gateway can call for it. A local server needs no key."""
        return tuple(
            api
            for api in (() if self.login else self.profile.apis)
            if any(map(os.environ.get, KEYS[api])) or on_service(self.settings, api).base_url
        )

    @property
    def denies_calls(self) -> bool:
        return self.profile.asks_first or bool(self.apis)

    @property
    def is_installed(self) -> bool:
        return bool(self.own.command) or (self.name in PROFILES and self.installation.exists)

    @property
    def problem(self) -> str | None:
        """Why it cannot run, with the cure."""
        if not self.is_installed:
            if self.name not in PROFILES:
                return f"`[agents.{self.name}]` has no `command`. Give it one."
            return f"{self.title} is not installed. Run `shepherd-ls agents install {self.name}`."
        if self.apis or self.login or self.own.command:
            return None
        keys = " or ".join(KEYS[api][0] for api in self.profile.apis)
        return (
            f"{self.title} is not signed in and has no key. Export {keys}, or run "
            f"`shepherd-ls agents login {self.name}`."
        )

    def check(self) -> None:
        if self.problem:
            raise UsageError(self.problem)

    def command(self) -> list[str]:
        place = self.installation
        return list(self.own.command) or self.profile.command(place.node, place.modules)

    def program(self) -> list[str]:
        """The agent's own command line."""
        place = self.installation
        if self.own.terminal:
            return list(self.own.terminal)
        if self.name not in PROFILES:
            raise UsageError(
                f"The terminal interface of {self.name} is not known. Give its command as "
                f"`terminal` in `[agents.{self.name}]`."
            )
        if not place.exists:
            raise UsageError(
                f"{self.title} is not installed. Run `shepherd-ls agents install {self.name}`."
            )
        return self.profile.program(place.node, place.modules)

    def fit(self, policy: Policy, settings: Settings) -> tuple[Policy, Settings]:
        """A jail's terms, with what this agent needs beyond the task's grants."""
        programs = [_package_of(word) for word in (*self.own.command, *self.own.terminal)]
        if self.name in PROFILES and (place := self.installation).exists:
            programs += (str(place.folder), str(place.node), str(place.node.parent.parent / "lib"))
        guest = Guest(
            programs=tuple(os.path.realpath(p) for p in programs if os.path.exists(p)),
            shared=(str(self.login),) if self.login else (),
            state=self.profile.state,
        )
        hosts = (*policy.hosts, *(self.profile.hosts if self.login else ()))
        scratch = os.path.join(os.path.realpath(Path.home()), SCRATCH)
        return (
            replace(policy, guest=guest, hosts=hosts),
            replace(settings, caches=(*settings.caches, scratch)),
        )


def _package_of(word: str) -> str:
    """A file that a command names is shown, and a Node program with the packages around it."""
    if not (os.path.isabs(word) and os.path.isfile(word)):
        return ""
    return found[0] if (found := re.match(r".*?/node_modules(?=/)", word)) else word
