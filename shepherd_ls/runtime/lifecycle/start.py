"""Starting a new run. All that can be refused is refused before the run exists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.driver.crew import Crew
from shepherd_ls.runtime.driver.driver import Driver, Program
from shepherd_ls.runtime.effects.python import Effect
from shepherd_ls.runtime.errors import LimitError, UsageError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.prepare import freeze_granted, quiet_git, shape
from shepherd_ls.runtime.layers.freeze import Progress
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.providers.scripted import Scripted
from shepherd_ls.runtime.review.rebase import with_buffers
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.supervision import options
from shepherd_ls.runtime.supervision.verdicts import MetaAgent
from shepherd_ls.runtime.tasks.call import Call
from shepherd_ls.runtime.tools.toolbox import TOOLS
from shepherd_ls.runtime.trace.events import Activity
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.payloads import Json, Start, encode
from shepherd_ls.runtime.trace.step import State
from shepherd_ls.runtime.workers import programs
from shepherd_ls.runtime.workers.builtin.prompt import system_prompt, with_context
from shepherd_ls.runtime.workers.builtin.worker import AgentHost

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run
    from shepherd_ls.runtime.workspace import Workspace

Buffers = Mapping[str, str] | None
_PATIENCE = 1.0
"""How long `start` waits for the snapshot, so that edits made after it returns stay out."""


@dataclass(frozen=True)
class Launch:
    """A run about to be created."""

    workspace: Workspace
    settings: Settings
    policy: Policy
    crew: Crew

    def jail(self) -> Jail:
        return self.workspace.jails.open(self.policy, self.settings)

    def admit(self) -> Jail:
        """The jail of a run, which takes one of the workspace's places until it is closed."""
        limit = self.settings.max_parallel_runs
        places = (self.workspace.store.try_lock(f"place-{number}") for number in range(limit))
        if not (place := next(filter(None, places), None)):
            raise LimitError(
                f"This workspace already has {limit} runs at work. Wait for one, stop one, or "
                "raise `max_parallel_runs`."
            )
        with ExitStack() as undo:
            undo.enter_context(place)
            jail = self.jail()
            jail.holds.enter_context(undo.pop_all())
        return jail

    def details(self, jail: Jail) -> Json:
        """What the store keeps of this stretch of a run."""
        provider = self.crew.provider
        return {
            "isolation": {"backend": jail.backend.name, "gaps": list(jail.backend.gaps)},
            "supervisors": options.to_json(self.crew.supervisors),
            "model": provider and provider.model,
            "script": provider.remaining if isinstance(provider, Scripted) else None,
        }

    def create(
        self,
        program: Program,
        details: Json,
        parent: str | None = None,
        at: int | None = None,
        *,
        start: Start | None = None,
    ) -> Run:
        """`start` waits in the mail, so that a run that ends in its snapshot can be resumed."""
        store = self.workspace.store
        with ExitStack() as undo:
            jail = undo.enter_context(self.admit())
            with store.transaction():
                log, lock = Log.create(store, details | self.details(jail), parent, at)
                undo.enter_context(lock)
                if start:
                    log.post("start", payload=encode(start))
            store.announce()
            run = self.workspace.get(log.id)
            undo.pop_all()
        run.driver = Driver(run, lock, jail, self.crew, self.settings)
        run.driver.start(program)
        if at is None:
            run.driver.begun.wait(_PATIENCE)
        return run

    def today(self, buffers: Buffers, progress: Progress = lambda _: None) -> Snapshot:
        """The user's files as they see them now, as far as the grants go."""
        layer_store = self.workspace.layer_store
        snapshot = with_buffers(
            layer_store, freeze_granted(layer_store, self.policy, progress), buffers
        )
        # Only the Git folders of that jail are kept, so it may write whatever the task may not.
        unbound = replace(self, policy=Policy())
        return quiet_git(
            unbound.jail, self.workspace.root, shape(layer_store, self.policy, snapshot)
        )

    def begin(self, driver: Driver, start: Start, buffers: Buffers) -> None:
        """Freeze the workspace and record the first step."""
        told = 0

        def progress(copied: int) -> None:
            nonlocal told
            if driver.interrupt.is_set():
                driver.attend()
            if copied >= told + 1000:
                told = copied
                driver.tell(Activity(f"Taking a snapshot: {copied:,} files"))

        store = self.workspace.store
        base = self.today(buffers, progress)
        with store.transaction():
            state = State(key := base.save(store), key, Live().save(store))
        driver.open_with(start, state)
        for number, kind, _ in driver.log.mail():
            if kind == "start":
                driver.log.dismiss(number)


def first_step(launch: Launch, task: str, prompt: str, effects: Sequence[Effect] = ()) -> Start:
    specs = [tool.spec for tool in TOOLS.values()] + [effect.spec for effect in effects]
    names = [spec["name"] for spec in specs]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"Two tools are named {twice!r}. Rename the effect.")
    system = system_prompt(launch.workspace.root, launch.policy)
    return Start(task, prompt, launch.policy.to_json(), system, specs)


def checked_argv(argv: object) -> list[str]:
    words = [str(word) for word in argv] if isinstance(argv, list | tuple) else []
    if not words or not words[0] or any("\0" in word for word in words):
        raise UsageError('A command is a list of words, such as ["ruff", "format", "."].')
    return words


def start_command(launch: Launch, command: object, buffers: Buffers) -> Run:
    argv = checked_argv(command)
    line = programs.command_line(argv)
    start = replace(first_step(launch, "exec", f"The user ran this command: {line}"), command=argv)

    def program(driver: Driver) -> Any:
        launch.begin(driver, start, buffers)
        return programs.deterministic(driver, start)

    details = {"task": "exec", "title": " ".join(line.split())[:200]}
    return launch.create(program, details, start=start)


def start_task(
    launch: Launch,
    call: Call,
    effects: Sequence[Effect],
    meta: MetaAgent | None,
    buffers: Buffers,
    context: Mapping[str, Any] | None,
) -> Run:
    if call.unchecked:
        call = _checked_in_jail(launch, call, buffers)
    prompt = with_context(call.prompt, context)
    start = replace(first_step(launch, call.name, prompt, effects), call=call.to_json())
    provider, store = launch.crew.provider, launch.workspace.store

    def program(driver: Driver) -> Any:
        host = AgentHost(driver, provider) if provider and not (meta or call.has_body) else None
        unwatched = not launch.crew.supervisors and not isinstance(provider, Scripted)
        if host and unwatched and not store.query("SELECT 1 FROM frozen LIMIT 1"):
            host.ask_early(start)
        launch.begin(driver, start, buffers)
        if meta:
            return programs.lead(driver, meta)
        return host.work(start) if host else programs.deterministic(driver, start)

    return launch.create(
        program, {"task": call.name, "title": call.title}, start=None if meta else start
    )


def _checked_in_jail(launch: Launch, call: Call, buffers: Buffers) -> Call:
    """Checking arguments of the task's own types imports its file, which is the project's code."""
    with launch.jail() as jail:
        snapshot = launch.today(buffers)
        jail.load(snapshot, snapshot, Live())
        watch = Watch(launch.settings.command_seconds)
        return call.checked(lambda argv, stdin: jail.run(argv, stdin, watch))
