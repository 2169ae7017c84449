"""The `@task` decorator."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

from shepherd_ls.runtime.errors import UsageError


class Task:
    """A function that can be run in the jail: by its body, or else by an agent."""

    def __init__(
        self, function: Callable[..., Any], namespace: Mapping[str, Any] | None = None
    ) -> None:
        self.function = function
        self.name: str = function.__name__
        self.__doc__ = function.__doc__
        self._namespace = dict(namespace or {})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the body right here, as one task does to use another. This sets up no jail."""
        from shepherd_ls.runtime.tasks.body import has_body

        if not has_body(self.function):
            raise UsageError(f"Task {self.name} has no body to call. Pass it to Workspace.run().")
        return self.function(*args, **kwargs)

    def result_from_json(self, value: Any) -> Any:
        """A run's result as an instance of the return annotation."""
        from shepherd_ls.runtime.tasks.shape import Shape

        kind = self.annotations().get("return", Any)
        if value is None or kind in (type(None), Any):
            return value
        return Shape(kind).load(value)

    def annotations(self) -> dict[str, Any]:
        """The signature's types, with those that were written as strings looked up."""
        try:
            return get_type_hints(self.function, localns=self._namespace, include_extras=True)
        except Exception as error:
            raise UsageError(
                f"Cannot read the signature of task {self.name}: {error}. "
                "Define or import each type that it names."
            ) from error

    def __reduce__(self) -> tuple[type[Task], tuple[Callable[..., Any]]]:
        return Task, (self.function,)  # The namespace may hold anything, so it stays behind.

    def __repr__(self) -> str:
        return f"<task {self.name}>"


def task(function: Callable[..., Any]) -> Task:
    """Make a task. With only a docstring it is a contract for an agent; with a body, a program."""
    frame = sys._getframe(1)
    # Postponed annotations of a local function may name local types.
    return Task(function, None if frame.f_locals is frame.f_globals else frame.f_locals)
