"""All that a driver is given of the world around its run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shepherd_ls.runtime.effects.python import Effect
from shepherd_ls.runtime.jail.outcome import Outcome
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.proposal import Proposal
from shepherd_ls.runtime.supervision.protocols import SupervisedRun
from shepherd_ls.runtime.trace.log import Log


@dataclass(frozen=True)
class RunContext:
    log: Log
    layer_store: LayerStore
    proposal: Proposal
    effect: Callable[[str], Effect]
    """Finds an effect by name at each use, so that consent is checked each time too."""
    run: SupervisedRun
    """What supervisors and meta-agents are handed."""

    def try_(self, argv: Sequence[str], stdin: bytes = b"") -> Outcome:
        """Run a command on the head's files in a jail of its own, and keep nothing."""
        return self.run.try_(argv, step=self.log.record().head, stdin=stdin)
