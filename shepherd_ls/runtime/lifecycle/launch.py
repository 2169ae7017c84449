"""Putting a spec to work: a place among the workspace's runs, a jail, a driver and a worker.

A start, a fork, a resume and a replay all end here. Whatever can be refused is refused before the
store is changed, so that a refusal leaves no run behind.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.driver import stored_spec
from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.spec import Missing, RunSpec, service_named
from shepherd_ls.runtime.errors import LimitError, UsageError
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.prepare import freeze_granted, quiet_git, shape
from shepherd_ls.runtime.layers.freeze import Progress
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.lifecycle.project import LocalRun, Project
from shepherd_ls.runtime.review.rebase import with_buffers
from shepherd_ls.runtime.settings import Settings, on_service
from shepherd_ls.runtime.store import Lock
from shepherd_ls.runtime.supervision.named import Named
from shepherd_ls.runtime.trace import allowances, mail
from shepherd_ls.runtime.trace.details import Details
from shepherd_ls.runtime.trace.events import Activity, Listener
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.payloads import Payload, Start, encode
from shepherd_ls.runtime.trace.step import State
from shepherd_ls.runtime.workers.worker import Worker

if TYPE_CHECKING:
    from shepherd_ls.runtime.providers.provider import Provider

Buffers = Mapping[str, str] | None
Opening = Callable[[Driver], None]
"""What comes before the worker's first turn, such as the snapshot or a new prompt."""

_PATIENCE = 1.0
"""How long a caller waits for the snapshot, so that edits made after it returns stay out."""


@dataclass(frozen=True)
class Launch:
    project: Project
    spec: RunSpec
    settings: Settings
    listener: Listener | None = None

    @property
    def grants(self) -> Policy:
        return self.spec.grants or Policy()

    @property
    def agent(self) -> str:
        return self.spec.agent or (BUILTIN if self.spec.provider else self.settings.agent)

    def provider(self) -> Provider:
        from shepherd_ls.runtime.providers.money import Budget
        from shepherd_ls.runtime.providers.services import connect

        if isinstance(provider := self.spec.provider, Missing):
            raise UsageError(
                f"This run's turns came from {provider.name}, a provider that only the program "
                "which began it has. Go on from Python and pass it again as `provider=`. To send "
                "the conversation to a model of your settings instead, name that with --model."
            )
        if provider is None or isinstance(provider, str):
            provider = connect(
                on_service(self.settings, provider or self.settings.provider), self.spec.model
            )
        Budget.of(provider, self.settings)  # A cap that cannot be kept is refused before the run.
        return provider

    @property
    def destination(self) -> Settings | None:
        """The settings of the service that gets the conversation, unless an object does."""
        provider = self.spec.provider or self.settings.provider
        is_ours = isinstance(provider, str) and self.agent == BUILTIN
        return on_service(self.settings, service_named(str(provider))) if is_ours else None

    def jail(self, worker: Worker | None = None) -> Jail:
        terms = self.grants, self.settings
        agent = worker.abilities.agent if worker else None
        return self.project.jails.open(*(agent.fit(*terms) if agent else terms))

    def admit(self, worker: Worker | None) -> Jail:
        """The jail of a run, which takes one of the workspace's places until it is closed."""
        for each in self.spec.supervisors:
            if isinstance(each, Named):
                each.load()
        limit = self.settings.max_parallel_runs
        places = (self.project.store.try_lock(f"place-{number}") for number in range(limit))
        if not (place := next(filter(None, places), None)):
            raise LimitError(
                f"This workspace already has {limit} runs at work. Wait for one, stop one, or "
                "raise `max_parallel_runs`."
            )
        with ExitStack() as undo:
            undo.enter_context(place)
            jail = self.jail(worker)
            jail.holds.enter_context(undo.pop_all())
        return jail

    def describe(self, details: Details, jail: Jail, worker: Worker | None) -> None:
        """Note in a run's details what a later process must know of this stretch of it."""
        details.spec = stored_spec.to_json(replace(self.spec, images=()))  # Steps hold those.
        details.isolation = {"backend": jail.backend.name, "gaps": list(jail.backend.gaps)}
        details.takes_notes = worker is None or worker.abilities.takes_notes
        if worker and worker.model:
            from shepherd_ls.runtime.providers.services import host_of

            details.model, details.agent = worker.model, self.agent
            to = self.destination
            details.service, details.server = (to.provider, host_of(to)) if to else (None, None)
            details.own_server = bool(to and to.base_url)

    def create(
        self,
        details: Details,
        worker: Worker | None,
        opening: Opening,
        *,
        parent: str | None = None,
        at: int | None = None,
        start: Start | None = None,
    ) -> LocalRun:
        store = self.project.store
        with ExitStack() as undo:
            jail = undo.enter_context(self.admit(worker))
            self.describe(details, jail, worker)
            if parent:
                above = Log(store, parent).record().details
                details.allowed, details.had_input = above.allowed, above.had_input
            with store.transaction():
                log, lock = Log.create(store, details, parent, at)
                undo.enter_context(lock)
                if start:
                    log.post(mail.Start(encode(start)))
            store.announce()
            local = self.project.local(log.id)
            if parent and at is not None:
                local.log.inherit(self.project.local(parent).log, at)
            undo.pop_all()
        self.drive(local, jail, lock, worker, opening)
        return local

    def drive(
        self, local: LocalRun, jail: Jail, lock: Lock, worker: Worker | None, opening: Opening
    ) -> None:
        """With no worker there is nothing left to do, as in a fork of a finished answer."""
        watched = worker is None or worker.abilities.denies_calls or worker.abilities.agent
        spec = self.spec if watched else replace(self.spec, supervisors=())
        jail.backend.proxy.access.follow(lambda: allowances.allowed(local.log))
        driver = Driver(local.context, spec, self.settings, jail, lock, self.listener)

        def work() -> Any:
            opening(driver)
            driver.begun.set()
            return worker and worker.work(driver)

        local.spec, local.driver = self.spec, driver
        driver.start(work, lambda: self.project.tidy(self.settings))
        driver.begun.wait(_PATIENCE)

    def today(self, buffers: Buffers, progress: Progress = lambda _: None) -> Snapshot:
        """The user's files as they see them now, as far as the grants go."""
        layer_store = self.project.layer_store
        frozen = freeze_granted(layer_store, self.grants, progress)
        snapshot = shape(layer_store, self.grants, with_buffers(layer_store, frozen, buffers))
        # Only the Git folders of that jail are kept, so it may write whatever the task may not.
        unbound = replace(self, spec=RunSpec())
        return quiet_git(unbound.jail, self.project.root, snapshot)

    def begin(self, driver: Driver, start: Start, buffers: Buffers) -> None:
        """Freeze the workspace and record the first step."""
        self.record_first(driver, start, self.freeze(driver, buffers))

    def freeze(
        self, driver: Driver, buffers: Buffers, meanwhile: Callable[[], None] = lambda: None
    ) -> Snapshot:
        """`meanwhile` is called after each thousand files that had to be copied."""
        told = 0

        def progress(copied: int) -> None:
            nonlocal told
            driver.mailbox.heed()
            if copied >= told + 1000:
                told = copied
                meanwhile()
                driver.tell(Activity(f"Taking a snapshot: {copied:,} files", "snapshot"))

        return self.today(buffers, progress)

    def record_first(self, driver: Driver, start: Start, base: Snapshot) -> None:
        store = self.project.store
        with store.transaction():
            state = State(key := base.save(store), key, Live().save(store))
        self.record(driver, start, state)

    def record(self, driver: Driver, opening: Payload, state: State) -> None:
        """Record the step that a new run opens with, which then needs no letter to stand for it."""
        driver.open_with(opening, state)
        for number, request in driver.log.mail():
            if isinstance(request, mail.Start):
                driver.log.dismiss(number)
