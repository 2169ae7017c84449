"""Going on from recorded steps: fork, resume and replay."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.driver import crew as crews
from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.effects import undo_log
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.lifecycle.start import Buffers, Launch
from shepherd_ls.runtime.providers.anthropic import is_set_up
from shepherd_ls.runtime.providers.provider import Provider
from shepherd_ls.runtime.providers.scripted import Scripted
from shepherd_ls.runtime.review.rebase import follow_up
from shepherd_ls.runtime.supervision import options
from shepherd_ls.runtime.supervision.verdicts import Supervisor
from shepherd_ls.runtime.trace import payloads as p
from shepherd_ls.runtime.trace.events import Listener
from shepherd_ls.runtime.trace.step import State, Step
from shepherd_ls.runtime.workers import programs
from shepherd_ls.runtime.workers.builtin.worker import AgentHost
from shepherd_ls.runtime.workers.replay import replay

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

_ON_COMMENTS = "Act on my comments on your changes."


@dataclass(frozen=True)
class Wishes:
    """What a caller asks to be different from how the run went so far."""

    prompt: str | None = None
    provider: Provider | None = None
    model: str | None = None
    supervisor: Supervisor | Sequence[Supervisor] | None = None
    listener: Listener | None = None
    attended: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.prompt, str | None):
            raise UsageError(f"The prompt should be text, not {self.prompt!r:.60}.")

    @property
    def needs_agent(self) -> bool:
        return bool(self.prompt or self.provider or self.model)


def first_of(run: Run) -> p.Start:
    mail = run.log.mail()
    if run.head is None:
        for _, kind, body in mail:
            if kind == "start":
                return p.Start(**body["payload"])
        raise UsageError(f"Run {run.id} has no snapshot yet, so no steps. Start a new run.")
    start = run.log.step(0).payload
    assert isinstance(start, p.Start)
    return start


def policy_of(run: Run) -> Policy:
    """The grants that it began with, unless they rest on a consent that was since withdrawn."""
    start = first_of(run)
    if (wide := (start.call or {}).get("consented")) and trust.is_revoked(run.workspace.root):
        raise UsageError(
            f"Run {run.id} reaches {', '.join(wide)}, and your consent to that was withdrawn. "
            "To give it again, run `shepherd-ls trust`."
        )
    return Policy.from_json(start.policy)


def fork(parent: Run, n: int, wishes: Wishes, serves: Run | None) -> Run:
    start, step = first_of(parent), parent.log.step(n)
    launch, warnings = _launch(parent, wishes, [])
    provider = launch.crew.provider
    over = not wishes.needs_agent and _is_over(parent.log.chain(step.n))

    def program(driver: Driver) -> Any:
        if wishes.prompt:
            driver.open_with(p.Note(wishes.prompt))
        if provider is None or over:
            return None
        return AgentHost(driver, provider).work(start)

    details = parent.log.record().details
    title = " ".join(wishes.prompt.split())[:200] if wishes.prompt else details["title"]
    own = {"task": start.task, "title": title, "warnings": warnings}
    run = launch.create(program, own | {"attempt_of": serves and serves.id}, parent.id, step.n)
    if serves and serves.driver:
        serves.driver.attempts.append(run)
    return run


def resume(run: Run, wishes: Wishes, buffers: Buffers) -> None:
    log = run.log
    with ExitStack() as undo:
        if not (lock := log.own()):
            raise UsageError(f"Run {run.id} is still running. Send it a note, or stop it first.")
        undo.enter_context(lock)
        start, details, chain = first_of(run), log.record().details, log.chain()
        prompt = wishes.prompt or (_ON_COMMENTS if _has_new_comments(log.steps()) else None)
        played = sum(
            s.kind == "model"
            for s in log.steps()[details.get("script_from", 0) :]
            if s.run == run.id
        )
        wishes = replace(wishes, prompt=prompt)
        launch, warnings = _launch(run, wishes, (details.get("script") or [])[played:])
        provider = launch.crew.provider
        has_program = bool(start.command or (start.call and start.call["has_body"]))
        again = has_program and not any(step.kind == "tool" for step in chain)
        if not wishes.needs_agent and not again and (provider is None or _is_over(chain)):
            raise UsageError(f"Run {run.id} has finished. Give it a prompt to go on with.")
        jail = undo.enter_context(launch.admit())
        for number, kind, _ in log.mail():
            if kind not in ("note", "start"):  # Meant for an owner that is gone.
                log.dismiss(number)
        fresh = dict.fromkeys(("error", "result", "exit_code", "waiting", "diverged_at"))
        log.update(
            "running",
            **fresh,
            **launch.details(jail),
            script_from=len(log.steps()),
            warnings=warnings,
        )
        undo.pop_all()

    def program(driver: Driver) -> Any:
        if not chain:
            launch.begin(driver, start, buffers)
        undo_log.settle(log, run.workspace.effect)
        if prompt:
            _follow_up(launch, driver, prompt, buffers)
        driver.begun.set()
        if provider is None:
            return programs.deterministic(driver, start)
        return AgentHost(driver, provider).work(start)

    run.driver = Driver(run, lock, jail, launch.crew, launch.settings)
    run.driver.start(program)
    run.driver.begun.wait(1)


def start_replay(source: Run, listener: Listener | None, buffers: Buffers, *, refresh: bool) -> Run:
    source.log.step(0)  # Refuses a run that never began.
    start, workspace = first_of(source), source.workspace
    launch = Launch(workspace, workspace.settings, policy_of(source), crews.Crew(listener=listener))

    def program(driver: Driver) -> None:
        if refresh:
            launch.begin(driver, start, buffers)
        replay(driver, source.log, refresh=refresh)

    details = {"task": start.task, "title": source.log.record().details["title"]}
    details["replay_of"] = source.id
    return launch.create(program, details, source.id, None if refresh else 0)


def _follow_up(launch: Launch, driver: Driver, prompt: str, buffers: Buffers) -> None:
    store = driver.log.store
    today = launch.today(buffers)
    rebased = follow_up(driver.run.proposal, today, prompt)
    live = driver.log.chain()[-1].state.live
    state = State(today.save(store), rebased.snapshot.save(store), live)
    text = f"{rebased.report}\n\n{prompt}".strip()
    driver.open_with(p.FollowUp(prompt, text, rebased.discarded), state)


def _launch(run: Run, wishes: Wishes, script: list[p.Json]) -> tuple[Launch, list[str]]:
    """The run's grants and supervisors carry over, so that going on never loosens them."""
    workspace, details = run.workspace, run.log.record().details
    settings, warnings = workspace.settings, list[str]()
    earlier = run.driver.crew if run.driver else None
    if earlier:
        kept = earlier.supervisors
    else:
        stored = details.get("supervisors", ())
        kept = tuple(s for each in stored for s in options.supervisors_of(each, workspace.root))
        if {} in stored and wishes.supervisor is None:
            warnings.append("A supervisor from the program that began this run is not watching.")
    provider = wishes.provider
    scripted = details.get("model") == Scripted.model
    if provider is None and earlier and not scripted and not wishes.model:
        provider = earlier.provider
    if provider is None and scripted and not wishes.model:
        if wishes.prompt and is_set_up(settings):
            provider = workspace.provider()
        else:
            provider = Scripted(script)
            if wishes.prompt and not script:
                warnings.append("No model is set up and no script was given, so nobody answered.")
    if provider is None and (wishes.needs_agent or details.get("model")):
        provider = workspace.provider(wishes.model or details.get("model"))
    attended = bool(earlier and earlier.attended) if wishes.attended is None else wishes.attended
    added = [each for each in crews.supervisors(wishes.supervisor) if each not in kept]
    crew = crews.Crew(provider, (*kept, *added), wishes.listener, attended)
    return Launch(workspace, settings, policy_of(run), crew), warnings


def _is_over(chain: Sequence[Step]) -> bool:
    """Whether the agent's last word is the last thing that was said."""
    for step in reversed(chain):
        if isinstance(step.payload, p.Model):
            return step.payload.stop_reason in ("end_turn", "stop_sequence")
        if not isinstance(step.payload, (*p.OUTSIDE, p.Restore, p.Revert)):
            return False
    return False


def _has_new_comments(steps: Sequence[Step]) -> bool:
    kinds = [step.kind for step in steps if step.kind in ("comment", "follow_up")]
    return kinds[-1:] == ["comment"]
