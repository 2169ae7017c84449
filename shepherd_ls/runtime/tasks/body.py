"""Telling a function that has a body from one that is only a contract for an agent."""

from __future__ import annotations

import ast
import dis
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from shepherd_ls.runtime.tasks import signature


def has_body(function: Callable[..., Any]) -> bool:
    function = inspect.unwrap(function)
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            return not signature.is_contract(node.body)
    except (OSError, SyntaxError, TypeError):
        pass  # Typed at a prompt, or piped in: there is only bytecode.
    if function.__code__.co_names == ("NotImplementedError",):
        return False
    return _instructions(function) != _instructions(lambda: None)


def _instructions(function: Callable[..., Any]) -> list[tuple[str, object]]:
    found = dis.get_instructions(function)
    return [(each.opname, each.argval) for each in found if each.opname != "NOP"]
