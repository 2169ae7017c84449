"""A supervisor from `host.py`. Its name is enough to find it again in a later process."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shepherd_ls.runtime import host_code
from shepherd_ls.runtime.supervision.protocols import SupervisedRun, Supervisor
from shepherd_ls.runtime.supervision.verdicts import Verdict
from shepherd_ls.runtime.trace.step import Step


@dataclass(frozen=True)
class Named:
    root: Path
    name: str

    def load(self) -> Supervisor:
        """Refuses one that is not there, or that lacks the user's consent."""
        return self._function

    @cached_property
    def _function(self) -> Supervisor:
        found: Supervisor = host_code.load(self.root, self.name)
        return found

    def __call__(self, run: SupervisedRun, step: Step) -> Verdict | None:
        return self._function(run, step)
