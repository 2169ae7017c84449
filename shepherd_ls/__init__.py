"""Run coding agents in a jail, and review what they did as a proposal.

Names are imported on first use, so the launcher and the command line load only what they need.
"""

from __future__ import annotations

__version__ = "0.1.0"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from shepherd_ls.runtime.effects.python import Effect, compensable, irreversible
    from shepherd_ls.runtime.errors import (
        CommitError,
        ConflictError,
        JailError,
        ShepherdError,
        StoreError,
        UsageError,
    )
    from shepherd_ls.runtime.jail.stdio.request import Stdio
    from shepherd_ls.runtime.providers.provider import Provider, Reply, Request, Stream
    from shepherd_ls.runtime.providers.scripted import Scripted
    from shepherd_ls.runtime.review.proposal import Proposal
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.supervision.best_of import BestOf
    from shepherd_ls.runtime.supervision.guard import Guard
    from shepherd_ls.runtime.supervision.model_supervisor import ModelSupervisor
    from shepherd_ls.runtime.supervision.pair import Collision, Pair
    from shepherd_ls.runtime.supervision.verdicts import (
        Approve,
        Deny,
        Inject,
        Revert,
        Stop,
        Verdict,
    )
    from shepherd_ls.runtime.tasks.grants import (
        Folder,
        GitRepo,
        Hidden,
        May,
        Network,
        ReadOnly,
        ReadWrite,
        Writable,
    )
    from shepherd_ls.runtime.tasks.task import Task, task
    from shepherd_ls.runtime.trace.step import Step
    from shepherd_ls.runtime.workspace import Workspace, open

__all__ = [
    "Approve",
    "BestOf",
    "Collision",
    "CommitError",
    "ConflictError",
    "Deny",
    "Effect",
    "Folder",
    "GitRepo",
    "Guard",
    "Hidden",
    "Inject",
    "JailError",
    "May",
    "ModelSupervisor",
    "Network",
    "Pair",
    "Proposal",
    "Provider",
    "ReadOnly",
    "ReadWrite",
    "Reply",
    "Request",
    "Revert",
    "Run",
    "Scripted",
    "ShepherdError",
    "Stdio",
    "Step",
    "Stop",
    "StoreError",
    "Stream",
    "Task",
    "UsageError",
    "Verdict",
    "Workspace",
    "Writable",
    "compensable",
    "irreversible",
    "open",
    "task",
]

_HOMES = {
    "providers.provider": "Provider Reply Request Stream",
    "providers.scripted": "Scripted",
    "errors": "CommitError ConflictError JailError ShepherdError StoreError UsageError",
    "review.proposal": "Proposal",
    "run": "Run",
    "jail.stdio.request": "Stdio",
    "supervision.best_of": "BestOf",
    "effects.python": "Effect compensable irreversible",
    "supervision.guard": "Guard",
    "supervision.model_supervisor": "ModelSupervisor",
    "supervision.pair": "Collision Pair",
    "supervision.verdicts": "Approve Deny Inject Revert Stop Verdict",
    "tasks.grants": "Folder GitRepo Hidden May Network ReadOnly ReadWrite Writable",
    "tasks.task": "Task task",
    "trace.step": "Step",
    "workspace": "Workspace open",
}

if not TYPE_CHECKING:  # Hidden from type checkers, which would else accept any name.

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"shepherd_ls.runtime.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'shepherd_ls' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
