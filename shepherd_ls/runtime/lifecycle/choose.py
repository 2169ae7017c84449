"""Which worker takes a run's turns."""

from __future__ import annotations

from dataclasses import replace

from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.driver.spec import Missing, RunSpec
from shepherd_ls.runtime.errors import NoModel, UsageError
from shepherd_ls.runtime.lifecycle.launch import Launch
from shepherd_ls.runtime.providers.anthropic import MessagesApi
from shepherd_ls.runtime.providers.openai import ChatApi
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.supervision.best_of import BestOf
from shepherd_ls.runtime.supervision.pair import Pair
from shepherd_ls.runtime.tasks.call import Call
from shepherd_ls.runtime.trace.payloads import Start
from shepherd_ls.runtime.workers.builtin.worker import BuiltinWorker
from shepherd_ls.runtime.workers.command import CommandWorker
from shepherd_ls.runtime.workers.meta import Checked, MetaWorker
from shepherd_ls.runtime.workers.task_body import TaskBodyWorker
from shepherd_ls.runtime.workers.worker import Worker


def first_worker(launch: Launch, start: Start) -> Worker:
    if launch.spec.meta is not None:
        return meta_worker(launch, start)
    return program_worker(start) or agent_worker(launch)


def program_worker(start: Start) -> Worker | None:
    """The command or the task's body that the run began with, if it has one."""
    if start.command:
        return CommandWorker.again(start)
    if start.call and (call := Call.from_json(start.call)).has_body:
        return TaskBodyWorker(call)
    return None


def agent_worker(launch: Launch) -> Worker:
    agent, meta = _loop(launch), launch.spec.meta
    return Checked(agent, meta.check) if isinstance(meta, BestOf | Pair) else agent


def meta_worker(launch: Launch, start: Start) -> Worker:
    meta = launch.spec.meta
    assert meta is not None
    if isinstance(meta, Missing):
        raise UsageError(
            f"This run was led by {meta.name}, which only the program that began it has. Resume "
            "it from Python and pass that again as `meta=`, or resume one of its attempts."
        )
    needs_model = not (getattr(meta, "providers", None) or program_worker(start))
    if not needs_model:
        return MetaWorker(meta, None)
    named = [replace(launch.spec, agent=name) for name in getattr(meta, "agents", ())]
    loops = [_loop(replace(launch, spec=spec)) for spec in named or [launch.spec]]
    return MetaWorker(meta, loops[0].model)


def _loop(launch: Launch) -> Worker:
    if launch.agent == BUILTIN:
        try:
            return BuiltinWorker(launch.provider())
        except NoModel as error:
            raise NoModel(f"{error} {_another_agent(launch.settings)}") from error
    from shepherd_ls.runtime.lifecycle.external import external_worker

    return external_worker(launch)


def _another_agent(settings: Settings) -> str:
    """What to offer a user for whom the built-in agent has no model."""
    from shepherd_ls.runtime.agents.listing import list_agents

    found = max(list_agents(settings)[1:], key=lambda each: (each.ready, each.installed))
    if found.ready:
        return f"{found.title} is ready: add `--agent {found.name}`, or set `agent` to that."
    if found.installed:
        return f"Or use `--agent {found.name}`. {found.state}"
    return "To use your own agent instead, see `shepherd-ls agents`."


def following_settings(spec: RunSpec, settings: Settings) -> RunSpec:
    """What `Workspace.provider` gives is only a model's name, which any process can look up."""
    own = spec.provider
    if (type(own) is MessagesApi or type(own) is ChatApi) and own.settings == settings:
        return replace(spec, provider=None, model=own.model)
    return spec
