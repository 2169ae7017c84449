"""Former names of the modules that define public classes.

A task's body is stored as a pickle, which names each class by the module that defined it when the
run began. Programs may import from those modules too. So each name goes on working.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_PREFIX = "shepherd_ls.runtime."
MOVED = {
    "agent": "providers",
    "agent.messages_api": "providers.anthropic",
    "agent.provider": "providers.provider",
    "agent.scripted": "providers.scripted",
    "review.plan": "review.apply.plan",
    "review.view": "review.hunks.view",
    "supervision.effects": "effects.python",
}


class MovedModules:
    """A finder and a loader, which Python asks only for a module that it has not found."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith(_PREFIX) or name.removeprefix(_PREFIX) not in MOVED:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self, is_package=name == f"{_PREFIX}agent")  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # The package stays empty, or its modules would be loaded twice, once under each name.
        if not hasattr(module, "__path__"):
            from importlib import import_module

            home = MOVED[module.__name__.removeprefix(_PREFIX)]
            sys.modules[module.__name__] = import_module(_PREFIX + home)
