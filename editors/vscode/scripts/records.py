"""Write src/records.ts from the server's own types: `python scripts/records.py`."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import json
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from shepherd_ls.handlers.conversation.choices import Choices
from shepherd_ls.handlers.conversation.items import Conversation
from shepherd_ls.runtime.summary import Summary
from shepherd_ls.runtime.trace import payloads
from shepherd_ls.runtime.trace.step import INTERNAL, Shown
from shepherd_ls.runtime.trace.usage import Usage

TARGET = Path(__file__).parents[1] / "src" / "records.ts"
PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", NoneType: "null"}


class Module:
    def __init__(self) -> None:
        self.interfaces: dict[str, str] = {}

    def spell(self, hint: Any) -> str:
        origin, inner = get_origin(hint), get_args(hint)
        if origin in (Union, UnionType):
            return " | ".join(dict.fromkeys(map(self.spell, inner)))
        if origin is Literal:
            return " | ".join(map(json.dumps, inner))
        if origin in (list, tuple):
            item = self.spell(inner[0])
            return f"({item})[]" if " | " in item else f"{item}[]"
        if origin is dict:
            return f"Record<string, {self.spell(inner[1])}>"
        if hint is Any:
            return "unknown"
        return PLAIN.get(hint) or self.declare(hint.__name__, hint, fields_of(hint))

    def declare(self, name: str, kind: type, fields: dict[str, Any], extends: str = "") -> str:
        if name not in self.interfaces:
            notes, lines = notes_of(kind), []
            for field, hint in fields.items():
                if note := notes.get(field.rstrip("?")):
                    lines.append(f"  /** {note} */")
                lines.append(f"  {field}: {self.spell(hint)};")
            head = f"export interface {name}{extends} {{"
            self.interfaces[name] = "\n".join([head, *lines, "}"])
        return name

    def step(self, kind: Any) -> str:
        hints, hidden = get_type_hints(kind), INTERNAL.get(kind.kind, ())
        fields = {"kind": Literal[kind.kind]}
        for each in dataclasses.fields(kind):
            if each.name not in hidden:
                fields[each.name] = Usage if each.name == "usage" else hints[each.name]
        return self.declare(f"{kind.__name__}Step", kind, fields, f" extends {self.spell(Shown)}")


def fields_of(kind: Any) -> dict[str, Any]:
    """Each key of the record's JSON, with `?` after one that may be absent, and its type."""
    hints = get_type_hints(kind)
    if is_typeddict(kind):
        return {name + "?" * (name in kind.__optional_keys__): hints[name] for name in hints}
    if not hasattr(kind, "to_json"):
        return hints
    blank = {name: () if get_origin(hints[name]) in (list, tuple) else "" for name in hints}
    always = kind(**blank).to_json()
    derived = {name: get_type_hints(getattr(kind, name).fget) for name in always.keys() - hints}
    hints |= {name: derived[name]["return"] for name in sorted(derived)}
    return {name + "?" * (name not in always): hint for name, hint in hints.items()}


def notes_of(kind: type) -> dict[str, str]:
    """The docstring under each field."""
    (definition,) = ast.parse(inspect.getsource(kind)).body
    return {
        field.target.id: " ".join(note.value.value.split())
        for field, note in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
    }


def render() -> str:
    module = Module()
    for record in (Summary, Conversation, Choices):
        module.spell(record)
    steps = "".join(f"\n  | {module.step(kind)}" for kind in get_args(payloads.Payload))
    head = "// Generated from the server's records by scripts/records.py. Do not edit."
    return "\n\n".join([head, *module.interfaces.values(), f"export type Step ={steps};\n"])


if __name__ == "__main__":
    TARGET.write_text(render())
