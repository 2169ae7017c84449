"""The worker for an external agent. What that agent cannot do is refused here, before it runs."""

from __future__ import annotations

from shepherd_ls.runtime.agents.agent import Agent
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.stdio.request import Stdio
from shepherd_ls.runtime.lifecycle.launch import Launch
from shepherd_ls.runtime.supervision.guard import Guard
from shepherd_ls.runtime.workers.acp.terminal import TerminalWorker
from shepherd_ls.runtime.workers.acp.worker import AcpWorker
from shepherd_ls.runtime.workers.worker import Worker


def external_worker(launch: Launch) -> Worker:
    worker = AcpWorker(agent := Agent(launch.agent, launch.settings), launch.spec.model)
    _check(launch, agent, worker)
    return worker


def terminal_worker(launch: Launch, stdio: Stdio) -> TerminalWorker:
    agent = Agent(launch.agent, launch.settings)
    agent.program()
    worker = TerminalWorker(agent, launch.spec.model, stdio)
    _check(launch, agent, worker)
    return worker


def _check(launch: Launch, agent: Agent, worker: Worker) -> None:
    agent.check()
    instead = "sign it out and export a key" if agent.login else "export a key for the gateway"
    if launch.settings.max_cost is not None and not agent.apis:
        raise UsageError(
            f"`max_cost` is set, but the requests of {agent.title} do not pass the gateway, so "
            f"their cost is not known. Remove `max_cost`, or {instead}."
        )
    may_deny = any(type(each) is not Guard for each in launch.spec.supervisors)
    if may_deny and not worker.abilities.denies_calls:
        raise UsageError(
            f"With no gateway, {agent.title} makes its calls without asking, so a supervisor "
            f"could not deny one. Use a guard, which reverts, or {instead}."
        )
