"""A spec's provider, supervisors and meta-agent as JSON.

The built-in ones are plain data, and come back whole. Any other Python object is recorded by name
alone and comes back as `Missing`, so that a later process knows what it lacks instead of putting
something else in its place.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from shepherd_ls.runtime.driver.spec import UNNAMED, Missing, name_of, service_named
from shepherd_ls.runtime.providers.provider import Provider
from shepherd_ls.runtime.providers.scripted import Scripted
from shepherd_ls.runtime.settings import Service
from shepherd_ls.runtime.supervision.best_of import BestOf
from shepherd_ls.runtime.supervision.guard import Guard
from shepherd_ls.runtime.supervision.model_supervisor import ModelSupervisor
from shepherd_ls.runtime.supervision.named import Named
from shepherd_ls.runtime.supervision.pair import Pair, escalate
from shepherd_ls.runtime.supervision.protocols import MetaAgent, Supervisor
from shepherd_ls.runtime.trace.details import Json


def _object_json(value: object) -> Json:
    return {"object": name_of(value)}


def _missing(stored: Json) -> Missing:
    return Missing(stored.get("object", UNNAMED))


def provider_json(provider: Provider | Service | Missing) -> Json:
    if isinstance(provider, str):
        return {"service": provider}
    if isinstance(provider, Scripted):
        return {"script": provider.remaining}
    return _object_json(provider)


def provider_from(stored: Json) -> Provider | Service | Missing:
    if "service" in stored:
        return service_named(stored["service"])
    return Scripted(stored["script"]) if "script" in stored else _missing(stored)


def supervisor_json(supervisor: Supervisor | Missing) -> Json:
    # A subclass may behave in any way, so it counts as the program's own object.
    if type(supervisor) is Guard:
        limits = {"max_bytes": supervisor.max_bytes, "check": supervisor.check}
        return {"guard": {"protect": supervisor.patterns, **limits}}
    if type(supervisor) is ModelSupervisor and supervisor.provider is None:
        return {"supervise": supervisor.instructions, "every": supervisor.every}
    if type(supervisor) is Named:
        return {"supervisor": supervisor.name}
    return _object_json(supervisor)


def supervisor_from(stored: Json, root: Path) -> Supervisor | Missing:
    match stored:
        case {"guard": {"protect": protect, "max_bytes": max_bytes, "check": check}}:
            return Guard(protect, max_bytes, check)
        case {"supervise": instructions}:
            return ModelSupervisor(instructions, every=stored.get("every", ModelSupervisor.every))
        case {"supervisor": name}:
            return Named(root, name)
    return _missing(stored)


def meta_json(meta: MetaAgent | Missing) -> Json:
    if type(meta) is BestOf and (scripts := _scripts(meta.providers)) is not None:
        return {"best_of": meta.n, "check": meta.check, "scripts": scripts, "agents": meta.agents}
    if type(meta) is Pair and meta.decide is escalate:
        pair = {"pair": list(meta.prompts), "check": meta.check, "rounds": meta.rounds}
        if (scripts := _scripts(meta.providers)) is not None:
            return pair | {"scripts": scripts, "agents": meta.agents}
    return _object_json(meta)


def _scripts(providers: Sequence[Provider]) -> list[list[Json]] | None:
    scripts = [each.remaining for each in providers if isinstance(each, Scripted)]
    return scripts if len(scripts) == len(providers) else None


def meta_from(stored: Json) -> MetaAgent | Missing:
    providers = [Scripted(turns) for turns in stored.get("scripts", ())]
    agents = tuple(stored.get("agents", ()))
    match stored:
        case {"best_of": n, "check": check}:
            return BestOf(n, check, providers, agents)
        case {"pair": prompts, "check": check, "rounds": rounds}:
            return Pair(prompts, check, providers, rounds=rounds, agents=agents)
    return _missing(stored)
