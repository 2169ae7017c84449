"""A `RunSpec` as JSON, for the store and for a background owner."""

from __future__ import annotations

from pathlib import Path

from shepherd_ls.runtime.driver.spec import RunSpec
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.trace.details import Json


def to_json(spec: RunSpec) -> Json:
    stored: Json = {
        "task": getattr(spec.task, "name", spec.task),
        "prompt": spec.prompt,
        "images": spec.images,
        "args": spec.args,
        "bindings": spec.bindings and {name: str(path) for name, path in spec.bindings.items()},
        "command": spec.command,
        "grants": spec.grants and spec.grants.to_json(),
        "provider": None,
        "model": spec.model,
        "supervisors": [],
        "effects": [each if isinstance(each, str) else each.name for each in spec.effects],
        "meta": None,
        "attended": spec.attended,
        "agent": spec.agent,
    }
    if spec.provider or spec.supervisors or spec.meta is not None:  # A command has none to load.
        from shepherd_ls.runtime.driver import stored_parts as parts

        stored["provider"] = spec.provider and parts.provider_json(spec.provider)
        stored["supervisors"] = [parts.supervisor_json(each) for each in spec.supervisors]
        stored["meta"] = None if spec.meta is None else parts.meta_json(spec.meta)
    return stored


def from_json(stored: Json, root: Path) -> RunSpec:
    from shepherd_ls.runtime.driver import stored_parts as parts

    grants, provider, meta = (stored.get(key) for key in ("grants", "provider", "meta"))
    return RunSpec(
        task=stored.get("task"),
        prompt=stored.get("prompt"),
        images=stored.get("images", ()),
        args=stored.get("args"),
        bindings=stored.get("bindings"),
        command=stored.get("command"),
        grants=grants and Policy.from_json(grants),
        provider=provider and parts.provider_from(provider),
        model=stored.get("model"),
        supervisors=tuple(
            parts.supervisor_from(each, root) for each in stored.get("supervisors", ())
        ),
        effects=tuple(stored.get("effects", ())),
        meta=meta and parts.meta_from(meta),
        attended=stored.get("attended"),
        agent=stored.get("agent"),
    )


def unstorable(spec: RunSpec) -> list[str]:
    """The names of the parts that another process would lack."""
    stored = to_json(spec)
    parts = (stored["provider"], stored["meta"], *stored["supervisors"])
    objects = (each for each in (spec.task, *spec.effects) if not isinstance(each, str | None))
    return [
        *(each["object"] for each in parts if each and "object" in each),
        *(each.name for each in objects),
        *(["its input"] if spec.stdio else []),
    ]
