"""The built-in supervisors as plain options, for the command line, the editors and the store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from shepherd_ls.runtime import host_code
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.providers.scripted import Scripted
from shepherd_ls.runtime.supervision.best_of import BestOf
from shepherd_ls.runtime.supervision.guard import Guard
from shepherd_ls.runtime.supervision.model_supervisor import ModelSupervisor
from shepherd_ls.runtime.supervision.pair import Pair
from shepherd_ls.runtime.supervision.verdicts import Supervisor, Verdict
from shepherd_ls.runtime.trace.payloads import Json

MOST_ATTEMPTS = 16


class Named:
    """A supervisor from `host.py`."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self._function: Supervisor = host_code.load(root, name)

    def __call__(self, run: Any, step: Any) -> Verdict | None:
        return self._function(run, step)


def from_json(options: Mapping[str, Any], root: Path | None = None) -> dict[str, Any]:
    """Keyword arguments for `Workspace.start`. Keys that are not its own are passed over."""
    found: dict[str, Any] = {}
    if supervisors := supervisors_of(options, root):
        found["supervisor"] = supervisors
    if effects := _strings(options, "effects"):
        found["effects"] = effects
    count, prompts = _typed(options, "best_of", int), _strings(options, "pair")
    check = _typed(options, "check", str)
    providers = [Scripted(turns) for turns in _typed(options, "scripts", list) or ()]
    if count is None and not prompts:
        if check or providers:
            raise UsageError("`check` and `scripts` go with `best_of` or `pair`. Add one of those.")
        return found
    if count is not None and prompts:
        raise UsageError("A run is either best of N or a pair. Choose one.")
    if not check:
        raise UsageError("Best of N and pair need a check, such as `pytest -q`. Give one.")
    if prompts and len(prompts) != 2:
        raise UsageError(f"A pair takes two prompts, not {len(prompts)}.")
    if count is not None and not 1 <= count <= MOST_ATTEMPTS:
        raise UsageError(f"Best of N takes 1 to {MOST_ATTEMPTS} attempts, not {count}.")
    if providers and len(providers) != (count or 2):
        raise UsageError(f"Give one script for each of the {count or 2} attempts.")
    meta = BestOf(count, check, providers) if count else Pair(prompts, check, providers)
    return found | {"meta": meta}


def supervisors_of(options: Mapping[str, Any], root: Path | None) -> list[Supervisor]:
    found: list[Supervisor] = []
    if guard := _typed(options, "guard", dict):
        if unknown := guard.keys() - {"protect", "max_bytes", "check"}:
            raise UsageError(f"A guard takes protect, max_bytes and check, not {min(unknown)!r}.")
        limit, check = _typed(guard, "max_bytes", int), _typed(guard, "check", str)
        found.append(Guard(_strings(guard, "protect"), limit, check))
    if instructions := _typed(options, "supervise", str):
        found.append(ModelSupervisor(instructions))
    if name := _typed(options, "supervisor", str):
        if root is None:
            raise UsageError("A supervisor by name needs a workspace. Name its folder.")
        found.append(Named(root, name))
    return found


def to_json(supervisors: Iterable[Supervisor]) -> list[Json]:
    """Options that bring these supervisors back in a later process; `{}` where none can."""
    stored: list[Json] = []
    for each in supervisors:
        match each:
            case Guard(protect, max_bytes, check):
                paths = [protect] if isinstance(protect, str) else list(protect)
                stored.append({"guard": {"protect": paths, "max_bytes": max_bytes, "check": check}})
            case ModelSupervisor(instructions, None):
                stored.append({"supervise": instructions})
            case Named():
                stored.append({"supervisor": each.name})
            case _:
                stored.append({})
    return stored


def _typed(options: Mapping[str, Any], key: str, kind: type) -> Any:
    value = options.get(key)
    if value is not None and (not isinstance(value, kind) or isinstance(value, bool)):
        raise UsageError(f"`{key}` should be of type {kind.__name__}, not {value!r:.40}.")
    return value


def _strings(options: Mapping[str, Any], key: str) -> list[str]:
    values = options.get(key) or []
    if not isinstance(values, list | tuple) or not all(isinstance(each, str) for each in values):
        raise UsageError(f"`{key}` should be a list of strings, not {values!r:.40}.")
    return list(values)
