"""What the jail, the gateway and the trace add to an external agent's calls.

    [THINKING=0.5] python -m bench.agents [NAME...]

It needs the packages that `.ci/install-tools` puts into `SHEPHERD_LS_TEST_AGENTS`.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import shepherd_ls as sp
from bench.figures import heading, row, size, span
from bench.scratch import scratch
from shepherd_ls.runtime.agents.agent import Agent
from shepherd_ls.runtime.agents.profile import SCRATCH, Setting
from shepherd_ls.runtime.settings import Settings
from tests.kit.agents import KEY, MODELS, AgentsModel

CALLS = 20
THINKING = float(os.environ.get("THINKING", "0.5"))
"""Seconds before each answer."""


def _script(model: AgentsModel) -> list[float]:
    """One command in each turn. The list fills with the times at which the requests come."""
    times: list[float] = []

    def turn(_: object) -> list[Any]:
        times.append(time.perf_counter())
        time.sleep(THINKING)
        return [("sh", f"echo {len(times)} > count")] if len(times) <= CALLS else ["Done."]

    model.turns = [turn] * (CALLS + 1)
    return times


def _between(times: list[float]) -> float:
    assert len(times) == CALLS + 1, "The agent did not make all of its calls."
    return median(after - before for before, after in pairwise(times)) - THINKING


def _bare(name: str, model: AgentsModel, project: Path, home: Path) -> float:
    """The same agent with the same settings, outside the jail, straight to the model."""
    agent, times = Agent(name, Settings()), _script(model)
    urls = {api: model.env[f"{api.upper()}_BASE_URL"] for api in agent.apis}
    setting = Setting(str(home), str(project), urls, KEY, None, None, MODELS[name])
    (home / SCRATCH).mkdir(parents=True)
    for path, text in agent.profile.files(setting).items():
        if isinstance(text, str):
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            (home / path).write_text(text)
    env = {"PATH": os.environ["PATH"], "HOME": str(home), **agent.profile.variables(setting)}
    pipes: dict[str, Any] = {"stdin": -1, "stdout": -1, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(agent.command(), cwd=project, env=env, **pipes) as process:

        def send(**message: object) -> None:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=process.stdin, flush=True)

        def ask(method: str, **params: object) -> Any:
            send(id=method, method=method, params=params)
            for message in map(json.loads, process.stdout or ()):
                if "method" not in message:
                    return message["result"]
                if "id" in message:
                    options = message["params"]["options"]
                    allow = next(each["optionId"] for each in options if "allow" in each["kind"])
                    outcome = {"outcome": "selected", "optionId": allow}
                    send(id=message["id"], result={"outcome": outcome})
            raise SystemExit(f"{name} ended.")

        ask("initialize", protocolVersion=1, clientCapabilities={})
        session = ask("session/new", cwd=str(project), mcpServers=[])["sessionId"]
        ask("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go."}])
    return _between(times)


def _jailed(name: str, model: AgentsModel, project: Path) -> tuple[float, float, float]:
    """The time to its first request, that of a call, and the bytes that a step stores."""
    times, stored = _script(model), []
    with sp.open(project) as ws:
        began = time.perf_counter()
        run = ws.run(prompt="Go.", agent=name, model=MODELS[name])
        assert run.status == "done", run.error
        seen: set[str] = set()
        for step in (each for each in run.trace if each.kind == "tool"):
            layers = {layer for tree in run.log.snapshots(step)[1].trees for layer in tree.layers}
            stored.append(sum(n for _, n in ws.layer_store.sizes(list(layers - seen)).values()))
            seen |= layers
    return times[0] - began, _between(times), median(stored)


def main() -> None:
    packages = Path(os.environ["SHEPHERD_LS_TEST_AGENTS"], "agents")
    columns = ("A call, bare", "Added on `overlay`", "Added on `clone`", "Stored for a step")
    heading("External agents", "Agent", *columns, "Start, `overlay`", "Start, `clone`")
    with scratch() as folder:
        model = AgentsModel()
        os.environ.update(model.env)
        (folder / "stores").mkdir()
        (folder / "stores/agents").symlink_to(packages)
        for name in sys.argv[1:] or MODELS:
            (project := folder / f"{name}-project").mkdir()
            bare = _bare(name, model, project, folder / f"{name}-home")
            measured = []
            for backend in ("overlay", "clone"):
                os.environ["SHEPHERD_LS_BACKEND"] = backend
                measured.append(_jailed(name, model, project))
            starts, calls, sizes = zip(*measured, strict=True)
            added = (f"{(call - bare) * 1000:.0f} ms" for call in calls)
            row(f"`{name}`", span(bare), *added, size(sizes[0]), *map(span, starts))


if __name__ == "__main__":
    main()
