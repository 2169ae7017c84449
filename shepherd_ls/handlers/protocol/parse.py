"""Checking a message's JSON against its class in `arguments`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_type_hints

from shepherd_ls.runtime.errors import UsageError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

A = TypeVar("A")

_WANTED = {
    "string_type": "a string",
    "int_type": "an integer",
    "bool_type": "true or false",
    "dict_type": "an object",
    "list_type": "a list",
}
_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def parse(kind: type[A], raw: object, where: str) -> A:
    """Fields of a newer client are passed over, unless the class says that it is `closed`."""
    if raw is None or raw == []:  # Lua cannot tell an empty object from an empty list.
        raw = {}
    known = shape(kind)
    if not isinstance(raw, dict) or (getattr(kind, "closed", False) and raw.keys() - known):
        raise UsageError(f"{where} takes one object, with the fields {', '.join(known)}.")
    if missing := [name for name in known if known[name] and raw.get(name) is None]:
        raise UsageError(f"{where} needs `{missing[0]}`.")
    given = {name: raw[name] for name in known if raw.get(name) is not None}
    hints = _hints(kind)
    return kind(**{k: _checked(hints[k], v, f"`{k}` of {where}") for k, v in given.items()})


def shape(kind: Any) -> Mapping[str, bool]:
    """Each field, and whether it is required."""
    return {field.name: field.default is MISSING for field in fields(kind)}


def _checked(hint: Any, value: object, where: str) -> Any:
    if type(value) is hint:  # So the server can answer `initialize` without loading pydantic.
        return value
    for each in get_args(hint):
        if isinstance(each, type) and is_dataclass(each):
            return parse(each, value, where)
    from pydantic import ValidationError

    try:
        return _adapter(hint).validate_python(value, strict=True)
    except ValidationError as error:
        problems = error.errors()
    if value == [] and problems[0]["type"] == "dict_type":
        return {}
    wanted = (
        _WANTED.get(each["type"]) or each["msg"].removeprefix("Input should be ")
        for each in problems
    )
    inside = any(isinstance(part, int) for part in problems[0]["loc"]) or isinstance(value, dict)
    subject = f"Each value in {where}" if inside and problems[0]["input"] != value else where
    raise UsageError(f"{subject} must be {' or '.join(dict.fromkeys(wanted))}.")


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(hint)
