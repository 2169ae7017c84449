"""Effects: host functions that an agent may call, which reach beyond its files."""

from __future__ import annotations

import inspect
import json
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from shepherd_ls.runtime.effects.effect import Answer
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.trace.payloads import Json

if TYPE_CHECKING:
    import pydantic

WAITS = "\n\nThis cannot be undone, so it waits for approval."


@dataclass(frozen=True)
class Effect:
    """Made by `compensable` or `irreversible`. Calling it calls the function itself."""

    function: Callable[..., Any]
    undo: Callable[..., Any] | None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def tier(self) -> Literal["compensable", "irreversible"]:
        return "compensable" if self.undo else "irreversible"

    @property
    def spec(self) -> Json:
        warning = "" if self.undo else WAITS
        return {
            "name": self.name,
            "description": (inspect.getdoc(self.function) or self.name) + warning,
            "input_schema": self._arguments.model_json_schema(),
        }

    def arguments(self, given: Json) -> dict[str, Any]:
        """The agent's input as the function's own types. Raises ValueError if it does not fit."""
        return dict(self._arguments.model_validate(given))

    def fire(self, given: Json) -> Any:
        import pydantic_core

        result = self.function(**self.arguments(given))
        return json.loads(pydantic_core.to_json(result, fallback=repr))

    def answer(self, given: Json) -> Answer:
        result = self.fire(given)
        return Answer(result if isinstance(result, str) else json.dumps(result), result)

    def abandon(self) -> None:
        """Nothing can end a Python function from outside, so it runs on."""

    @property
    def undo_takes_result(self) -> bool:
        wanted = inspect.signature(self.undo).parameters.values() if self.undo else ()
        return any(each.name == "result" or each.kind is each.VAR_KEYWORD for each in wanted)

    def take_back(self, given: Json, result: Any) -> None:
        """Call the undo with those of the arguments, and `result`, that it names."""
        assert self.undo is not None
        offered = {"result": result} | self.arguments(given)
        wanted = inspect.signature(self.undo).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in wanted.values()):
            offered = {name: value for name, value in offered.items() if name in wanted}
        self.undo(**offered)

    @cached_property
    def _arguments(self) -> type[pydantic.BaseModel]:
        import pydantic

        hints = typing.get_type_hints(self.function, include_extras=True)
        fields: dict[str, Any] = {
            name: (hints.get(name, Any), ... if each.default is each.empty else each.default)
            for name, each in inspect.signature(self.function).parameters.items()
        }
        config = pydantic.ConfigDict(extra="forbid")
        return pydantic.create_model(self.name, __config__=config, **fields)


def compensable(*, undo: Callable[..., Any]) -> Callable[[Callable[..., Any]], Effect]:
    """An effect that revert and discard take back by calling `undo`.

    `undo` gets whichever of the effect's arguments it names, and `result` if it names that.
    """

    def register(function: Callable[..., Any]) -> Effect:
        # Found now, while nothing has been done that would need undoing.
        offered = {"result", *inspect.signature(function).parameters}
        for name, each in inspect.signature(undo).parameters.items():
            if (
                name not in offered
                and each.default is each.empty
                and each.kind is not each.VAR_KEYWORD
            ):
                raise UsageError(
                    f"The undo of {function.__name__} asks for {name!r}. "
                    f"It can have: {', '.join(sorted(offered))}."
                )
        return Effect(function, undo)

    return register


def irreversible(function: Callable[..., Any]) -> Effect:
    """An effect that waits for the user or a supervisor to approve each call."""
    return Effect(function, None)
