"""Checking arguments and results against a type, the same way on the host and in the jail."""

from __future__ import annotations

import ast
import json
import operator
import re
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal

from shepherd_ls.runtime.errors import UsageError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

SCALARS: dict[str, Any] = {"str": str, "int": int, "float": float, "bool": bool, "Any": Any}
CONTAINERS: dict[str, Any] = {"list": list, "dict": dict, "tuple": tuple}
TEXT = ("str", "None", "Any")
"""The return types for which an agent's last message is the result as it stands."""


class Misfit(UsageError):
    """A value is not of its type. The message says where and how."""


def plain_type(text: str) -> Any:
    """The type that `text` spells with built-in names alone, or None. Nothing is evaluated."""
    try:
        return _build(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError):
        return None


def _build(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=None):
            return type(None)
        case ast.Name(id=name):
            return (SCALARS | CONTAINERS)[name]
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _build(left) | _build(right)
        case ast.Subscript(value=ast.Name(id=name), slice=inner):
            items = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            if name == "Literal":
                values = tuple(ast.literal_eval(item) for item in items)
                if not values or {*map(type, values)} - {str, int, bool, type(None)}:
                    raise ValueError(node)
                return Literal[values]
            if name == "tuple" and len(items) == 2 and ast.unparse(items[1]) == "...":
                return CONTAINERS[name][_build(items[0]), ...]
            types = [_build(item) for item in items]
            if name in ("Union", "Optional"):
                return reduce(operator.or_, types + [None] * (name == "Optional"))
            if name == "tuple" or len(types) == {"list": 1, "dict": 2}[name]:
                return CONTAINERS[name][tuple(types)]
    raise ValueError(node)


class Shape:
    """One type, with the ways between its instances and JSON."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        from pydantic import PydanticUserError, TypeAdapter

        try:
            adapter: TypeAdapter[Any] = TypeAdapter(self.kind)
            adapter.json_schema()
        except (PydanticUserError, NameError, TypeError) as error:
            name = getattr(self.kind, "__name__", self.kind)
            raise Misfit(
                f"the type {name} has no JSON form (use strings, numbers, lists, dicts, "
                "dataclasses or pydantic models)"
            ) from error
        return adapter

    def schema(self) -> dict[str, Any]:
        return self.adapter.json_schema()

    def load(self, value: Any) -> Any:
        """An instance, from a JSON value."""
        if self._is_trivial(value):
            return value
        return self._validate(json.dumps(value))

    def dump(self, instance: Any) -> Any:
        """A JSON value, from an instance or from plain data that describes one."""
        if self._is_trivial(instance):
            return instance
        return self._to_json(self.load(to_json(instance)))

    def argument(self, value: Any) -> Any:
        """Like `dump`, but a string may also spell the value, as on a command line."""
        try:
            return self.dump(value)
        except Misfit as misfit:
            if not isinstance(value, str):
                raise
            words = {"true": True, "yes": True, "false": False, "no": False, "none": None}
            try:
                spelled = words[value.lower()] if value.lower() in words else json.loads(value)
            except (ValueError, RecursionError):
                raise misfit from None
            return self.dump(spelled)

    def answer(self, text: str) -> Any:
        """The JSON value in an agent's last message."""
        misfits = []
        for candidate in _candidates(text):
            try:
                return self.dump(candidate)
            except Misfit as misfit:
                misfits.append(misfit)
        try:
            return self.dump(text.strip())  # A bare word, where the type takes a string.
        except Misfit:
            raise (misfits[0] if misfits else Misfit("it holds no JSON value")) from None

    def _is_trivial(self, value: Any) -> bool:
        """Spares the commonest calls the import of pydantic."""
        if value is None:
            return self.kind in (type(None), str | None, Any)
        return type(value) is str and self.kind in (str, str | None, Any)

    def _validate(self, text: str) -> Any:
        from pydantic import ValidationError

        try:
            return self.adapter.validate_json(text, strict=True)
        except ValidationError as error:
            reasons = [
                ": ".join(filter(None, (".".join(map(str, each["loc"])), each["msg"])))
                for each in error.errors()[:5]
            ]
            raise Misfit(" ".join("; ".join(reasons).split())) from error

    def _to_json(self, instance: Any) -> Any:
        return self.adapter.dump_python(instance, mode="json", by_alias=True, round_trip=True)


def to_json(value: Any) -> Any:
    """Any value that has a JSON form, in that form."""
    if value is None or type(value) in (str, int, bool):
        return value
    from pydantic_core import to_jsonable_python

    try:
        plain = to_jsonable_python(value, by_alias=True, round_trip=True)
        json.dumps(plain, allow_nan=False)
    except (ValueError, TypeError, RecursionError) as error:
        raise Misfit(f"{value!r:.60} has no JSON form") from error
    return plain


def _candidates(text: str) -> Iterator[Any]:
    """What a message may mean as its JSON value, likeliest first."""
    text = text.strip()
    fenced = re.findall(r"^[ \t]*```\w*[ \t]*\r?\n(.*?)^[ \t]*```", text, re.DOTALL | re.MULTILINE)
    last_line = text.rpartition("\n")[2]
    after_colon = last_line.rpartition(": ")[2].rstrip(".")
    for part in (text, *reversed(fenced), last_line.strip("`"), after_colon.strip("`*")):
        try:
            yield json.loads(part)
        except (ValueError, RecursionError):
            continue
    # Only outermost values count: an inner list is not the answer because it happens to fit.
    found, end = [], 0
    for opening in re.finditer(r"[\[{]", text):
        if opening.start() >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, opening.start())
            except json.JSONDecodeError as error:
                end = error.pos
            except RecursionError:
                break
            else:
                found.append(value)
    yield from reversed(found)
