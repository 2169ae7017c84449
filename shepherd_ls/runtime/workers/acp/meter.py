"""What an external agent has used, and the run's limits on that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from shepherd_ls.runtime.agents.profile import Api
from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.providers.money import Budget, Tariff, check_counts
from shepherd_ls.runtime.settings import on_service
from shepherd_ls.runtime.trace import spending


class Meter:
    """Side requests and sub-agents make no model step, so theirs go to the next one."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._budget: Budget | None = None
        self._turns = self._tokens = 0
        self._usage: Counter[str] = Counter()
        self._cost: float | None = 0.0

    @property
    def has_unrecorded(self) -> bool:
        return any(self._usage.values())

    def admit(self, api: Api, model: str) -> None:
        """Before a request. Raises if it may not be made."""
        self._priced(api, model).check()
        check_counts(self._driver.settings, 0, self._tokens)

    def begin_turn(self) -> None:
        check_counts(self._driver.settings, self._turns, self._tokens)
        self._turns += 1

    def charge(self, api: Api, model: str, usage: Mapping[str, int]) -> None:
        self.add(usage, self._priced(api, model).charge(usage))

    def add(self, usage: Mapping[str, int], cost: float | None) -> None:
        self._tokens += sum(usage.values())
        self._usage.update(usage)
        self._cost = None if cost is None or self._cost is None else self._cost + cost

    def take(self) -> tuple[dict[str, int], float | None]:
        """The usage and the cost since the last call."""
        taken = dict(self._usage), self._cost if self._usage else None
        self._usage, self._cost = Counter(), 0.0
        return taken

    def _priced(self, api: Api, model: str) -> Budget:
        settings, log = self._driver.settings, self._driver.log
        tariff = Tariff(on_service(settings, api), model)
        if self._budget is None:
            self._budget = Budget(tariff, settings.max_cost)
            self._budget.carry(spending.own(log, log.steps()), lambda: spending.of_siblings(log))
        self._budget.use(tariff)
        return self._budget
