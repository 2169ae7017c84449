"""Starting a task: from its signature to its grants, its first step and its worker."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.driver.driver import Driver
from shepherd_ls.runtime.driver.spec import Missing, RunSpec
from shepherd_ls.runtime.effects.python import Effect
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.lifecycle.choose import first_worker, following_settings, program_worker
from shepherd_ls.runtime.lifecycle.first_step import first_step
from shepherd_ls.runtime.lifecycle.launch import Buffers, Launch
from shepherd_ls.runtime.lifecycle.project import LocalRun, Project
from shepherd_ls.runtime.providers.scripted import Scripted
from shepherd_ls.runtime.supervision.model_supervisor import ModelSupervisor
from shepherd_ls.runtime.tasks.call import Call, prepare
from shepherd_ls.runtime.trace.details import Details
from shepherd_ls.runtime.trace.events import Activity
from shepherd_ls.runtime.trace.images import read_images
from shepherd_ls.runtime.trace.payloads import Start
from shepherd_ls.runtime.workers.builtin.prompt import with_context
from shepherd_ls.runtime.workers.builtin.situation import situated
from shepherd_ls.runtime.workers.builtin.worker import BuiltinWorker
from shepherd_ls.runtime.workers.worker import Worker

_SLOW = 2.0
"""After so many seconds of a snapshot, the model is asked without what only that could tell."""


def start_task(launch: Launch, buffers: Buffers, context: Mapping[str, Any] | None) -> LocalRun:
    project = launch.project
    launch = replace(launch, spec=following_settings(launch.spec, launch.settings))
    if _asks_nothing(launch.spec, context or {}):
        raise UsageError("There is nothing to do. Give a prompt, a task or a command.")
    spec, call = _resolve(project, launch.spec)
    launch = replace(launch, spec=spec)
    project.effects |= {each.name: each for each in spec.effects if isinstance(each, Effect)}
    effects = [project.effect(each) if isinstance(each, str) else each for each in spec.effects]
    if call.unchecked:
        call = checked_in_jail(launch, call, buffers)
    first = first_step(launch, call.name, with_context(call.prompt, context), effects)
    first = replace(first, call=call.to_json(), images=read_images(spec.images, project.root))
    worker = first_worker(launch, first)

    def opening(driver: Driver) -> None:
        _open(launch, driver, worker, first, buffers, _near(project.root, context))

    return launch.create(Details(call.name, call.title), worker, opening, start=first)


def _asks_nothing(spec: RunSpec, context: Mapping[str, Any]) -> bool:
    """A model would be paid to guess. A script or a meta-agent brings its own work."""
    is_blank = spec.prompt is None or (isinstance(spec.prompt, str) and not spec.prompt.strip())
    has_model = spec.provider is None or isinstance(spec.provider, str)
    points = isinstance(context, Mapping) and any(map(context.get, ("selection", "diagnostics")))
    given = spec.task or spec.args or spec.images or spec.meta or points
    return is_blank and has_model and not given


def _open(
    launch: Launch, driver: Driver, worker: Worker, first: Start, buffers: Buffers, near: list[str]
) -> None:
    """Freeze the workspace, complete the first step with what that shows, and record it."""
    has_servers = bool(launch.settings.mcp) and not program_worker(first)
    has_model = worker.model not in (None, Scripted.model) and not worker.abilities.agent
    patience, asked = time.monotonic() + _SLOW, False

    def ask_if_slow() -> None:
        nonlocal asked
        may = has_model and not (asked or has_servers or launch.spec.supervisors)
        if may and isinstance(worker, BuiltinWorker) and time.monotonic() > patience:
            asked = True
            worker.ask_early(driver, first)

    base = launch.freeze(driver, buffers, ask_if_slow)
    if has_servers:
        first = _with_mcp_tools(driver, first)
    if has_model and not asked:
        first = situated(first, driver.jail, base, near)
    launch.record_first(driver, first, base)


def _with_mcp_tools(driver: Driver, first: Start) -> Start:
    """A server that does not answer costs the run its tools, and no more."""
    driver.tell(Activity("Starting MCP servers"))
    specs, warnings = driver.mcp.offer(driver.settings.command_seconds, driver.mailbox.heed)
    if warnings:
        with driver.log.editing() as details:
            details.warnings = [*details.warnings, *warnings]
    taken = {spec["name"] for spec in first.tools}
    return replace(first, tools=[*first.tools, *(s for s in specs if s["name"] not in taken)])


def _near(root: Path, context: Mapping[str, Any] | None) -> list[str]:
    """The user's folder and their open file."""
    given = [context.get(key) for key in ("folder", "path")] if isinstance(context, Mapping) else []
    return [os.path.relpath(root / each, root) for each in given if isinstance(each, str)]


def _resolve(project: Project, spec: RunSpec) -> tuple[RunSpec, Call]:
    """Find the task, and put into the spec what its signature says."""
    task, prompt, bindings, supervisors = spec.task, spec.prompt, spec.bindings, spec.supervisors
    provider = None if isinstance(spec.provider, Missing | str) else spec.provider
    if task is None and prompt is None and (provider or spec.meta):
        prompt = getattr(spec.meta, "prompt", "Follow the instructions that come next.")
    call = prepare(project.root, task, prompt=prompt, args=spec.args, bindings=bindings)
    if call.oversees:
        supervisors = (*supervisors, ModelSupervisor(call.prompt, provider))
        task, bindings = call.oversees, call.worker_bindings
        call = prepare(project.root, task, args=call.worker_args, bindings=bindings)
    resolved = replace(
        spec,
        task=task or call.name,
        prompt=call.note,
        args=call.args,
        bindings=bindings,
        grants=call.policy,
        supervisors=supervisors,
        provider=None if call.has_body else spec.provider,
    )
    return resolved, call


def checked_in_jail(launch: Launch, call: Call, buffers: Buffers) -> Call:
    """Checking arguments of the task's own types imports its file, which is the project's code."""
    with launch.jail() as jail:
        snapshot = launch.today(buffers)
        jail.load(snapshot, snapshot, Live())
        watch = Watch(launch.settings.command_seconds)
        return call.checked(lambda argv, stdin: jail.run(argv, stdin, watch))
