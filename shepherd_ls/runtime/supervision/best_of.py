"""A meta-agent that races several attempts at one task and keeps the best."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from shepherd_ls.runtime.providers.provider import Provider
from shepherd_ls.runtime.supervision.protocols import SupervisedRun
from shepherd_ls.runtime.trace.details import Score


@dataclass(frozen=True)
class BestOf:
    """Ranks by passing the check, then by finishing with a change, then by the smaller change."""

    n: int
    check: str
    providers: Sequence[Provider] = ()
    """One for each attempt, in place of the run's own."""
    agents: Sequence[str] = ()
    """The same for agents, so that different ones can race."""

    def __call__(self, run: SupervisedRun) -> object:
        providers = [*self.providers, *[None] * self.n][: self.n]
        attempts = [
            run.fork(0, provider=provider, agent=agent, serves=run, wait=False)
            for provider, agent in zip(providers, [*self.agents, *[None] * self.n], strict=False)
        ]
        scored = [(score(attempt.wait(), self.check), attempt) for attempt in attempts]
        scored.sort(
            key=lambda pair: (
                not pair[0]["passed"],
                pair[1].status != "done",
                not pair[0]["files"],
                pair[0]["lines"],
            )
        )
        run.rank([row for row, _ in scored])
        best, winner = scored[0]
        run.merge(winner)
        if not best["passed"]:
            raise RuntimeError(f"No attempt passes `{self.check}`; the proposal is the closest.")
        return winner.result


def score(run: SupervisedRun, check: str) -> Score:
    outcome = run.try_(["bash", "-c", check])
    return {
        "run": run.id,
        "passed": outcome.exit_code == 0,
        "exit_code": outcome.exit_code,
        "output": outcome.output.decode(errors="replace")[-2000:],
        "files": len(run.proposal.files),
        "lines": run.proposal.size()[0],
    }
