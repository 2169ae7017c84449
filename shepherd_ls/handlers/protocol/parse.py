"""Checking a message's JSON against its class in `arguments`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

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
_LARGEST = 2**53
_HALF_A_PAIR = re.compile("[\ud800-\udc7f\udd00-\udfff]")
"""The surrogates between these stand for the bytes of a name that is not UTF-8."""
_FREE_TEXT = ("text", "was", "prompt", "message")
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
    for name, value in given.items():
        _check_plain(name, value, f"`{name}` of {where}")
    hints = _hints(kind)
    return kind(**{k: _checked(hints[k], v, f"`{k}` of {where}") for k, v in given.items()})


def shape(kind: Any) -> Mapping[str, bool]:
    """Each field, and whether it is required."""
    return {field.name: field.default is MISSING for field in fields(kind)}


def _check_plain(name: str, value: object, where: str) -> None:
    """What JSON can spell, but no file name, command or database can hold."""
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, int) and abs(each) > _LARGEST:
            raise UsageError(f"{where} is too large a number.")
        if isinstance(each, str) and _HALF_A_PAIR.search(each):
            raise UsageError(f"{where} holds half of a surrogate pair. Send valid Unicode.")
        if isinstance(each, str) and name not in _FREE_TEXT and "\0" in each:
            raise UsageError(f"{where} holds a NUL character. Take it out.")


def _checked(hint: Any, value: object, where: str) -> Any:
    if _plainly_fits(hint, value):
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


def _plainly_fits(hint: Any, value: Any) -> bool:
    """Spares a server with a sound client the import of pydantic, a sixth of its memory."""
    origin, inner = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return any(_plainly_fits(each, value) for each in inner)
    if origin is Literal:
        return type(value) is str and value in inner
    if origin is list and type(value) is list:
        return all(_plainly_fits(inner[0], each) for each in value)
    if origin is dict and type(value) is dict:  # The keys of JSON are strings.
        return inner[0] is str and all(_plainly_fits(inner[1], each) for each in value.values())
    return hint is Any or type(value) is hint


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(hint)
