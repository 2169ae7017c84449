"""What a tool is, and checking a model's input against its schema."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.trace.payloads import Json

_LARGEST = 2**53
_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
}


class Result(NamedTuple):
    output: str
    exit_code: int = 0
    refused: bool = False
    images: tuple[Json, ...] = ()


class Mistake(Exception):
    """A call that cannot be carried out. Its message goes to the model."""


class Refusal(Mistake):
    """A call that the jail does not allow."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, tuple[str, str]]
    """Each parameter's JSON type and description."""
    required: tuple[str, ...]
    action: Callable[..., Result]

    @property
    def spec(self) -> Json:
        properties = {
            name: {"type": kind, "description": text}
            for name, (kind, text) in self.parameters.items()
        }
        schema = {"type": "object", "properties": properties, "required": list(self.required)}
        return {"name": self.name, "description": self.description, "input_schema": schema}

    def run(self, jail: Jail, watch: Watch, given: dict[str, Any]) -> Result:
        try:
            values = {name: value for name, value in given.items() if value is not None}
            self._check(values)
            return self.action(jail, watch, **values)
        except Mistake as mistake:
            return Result(str(mistake), 1, isinstance(mistake, Refusal))
        except UnicodeEncodeError:
            return Result("The input holds half of a surrogate pair. Send valid Unicode.", 1)

    def _check(self, values: dict[str, Any]) -> None:
        takes = f"`{self.name}` takes: {', '.join(self.parameters)}."
        for name in self.required:
            if name not in values:
                raise Mistake(f"`{name}` is missing. {takes}")
        for name, value in values.items():
            if name not in self.parameters:
                raise Mistake(f"There is no parameter `{name}`. {takes}")
            kind = self.parameters[name][0]
            if not isinstance(value, _TYPES[kind]):
                raise Mistake(f"`{name}` should be of type {kind}.")
            if isinstance(value, int | float) and not abs(value) <= _LARGEST:
                raise Mistake(f"`{name}` should be a number no larger than {_LARGEST:,}.")
