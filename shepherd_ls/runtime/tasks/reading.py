"""Reading signatures from a file's text. Nothing in the file runs."""

from __future__ import annotations

import ast
import copy
import json
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.tasks import signature
from shepherd_ls.runtime.tasks.shape import plain_type
from shepherd_ls.runtime.tasks.signature import MARKERS, Grant, Parameter, Problem, TaskInfo

Function = ast.FunctionDef | ast.AsyncFunctionDef

OURS = {name: name for name in (*MARKERS, "GitRepo", "Task", "task")} | {"May": "Annotated"}
TYPING = {name: name for name in ("Annotated", "Any", "Literal", "Optional", "Union")} | {
    "List": "list",
    "Dict": "dict",
    "Tuple": "tuple",
}
EXPORTS = {
    "shepherd_ls": OURS,
    "shepherd_ls.runtime.tasks.grants": OURS,
    "shepherd_ls.runtime.tasks.task": OURS,
    "typing": TYPING,
    "typing_extensions": TYPING,
}
BUILTIN_TYPES = ("str", "int", "float", "bool", "list", "dict", "tuple")
MAX_EXPANSIONS = 500


def parse_tasks(source: str, path: Path) -> list[TaskInfo]:
    """The tasks in a file's text. If it does not parse: one entry, named after the file."""
    source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    try:
        with warnings.catch_warnings(action="ignore"):
            return _File(source, path).tasks()
    except SyntaxError as error:
        line, column = max((error.lineno or 1) - 1, 0), max((error.offset or 1) - 1, 0)
        problem = Problem(line, column, f"Syntax error: {error.msg}.")
    except (ValueError, RecursionError, MemoryError) as error:
        problem = Problem(0, 0, f"This file cannot be read as Python: {error}.")
    return [TaskInfo(path.name, path, line=problem.line, problems=[problem])]


class _Names(ast.NodeTransformer):
    """Rewrites an expression so that one thing has one spelling, whatever the file calls it.

    A name of ours or of `typing` becomes a bare Name marked as known; an alias or a constant
    becomes its value. A name that the file binds twice is left alone, so nothing is guessed.
    """

    def __init__(self, module: ast.Module) -> None:
        self.imports: dict[str, str] = {}
        self.values: dict[str, ast.expr] = {}
        self.bound: Counter[str] = Counter()
        self.budget = 0
        pending: list[ast.AST] = list(module.body)
        for index, node in enumerate(pending):
            self._bind(node, top=index < len(module.body))
            if not isinstance(node, Function | ast.ClassDef | ast.Lambda):
                pending.extend(ast.iter_child_nodes(node))

    def _bind(self, node: ast.AST, *, top: bool) -> None:
        match node:
            case ast.Import(names=names):
                for each in names:
                    first = each.name.partition(".")[0]
                    self._import(each.asname or first, each.name if each.asname else first)
            case ast.ImportFrom(module=module, names=names, level=level):
                module = "." * level + (module or "")
                for each in names:
                    for name in EXPORTS.get(module, ()) if each.name == "*" else [each.name]:
                        self._import(each.asname or name, f"{module}.{name}")
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ) if top:
                self.values[name] = value
            case (
                ast.Name(id=name, ctx=ast.Store() | ast.Del())
                | ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
            ):
                self.bound[name] += 1
            case _ if top and type(node).__name__ == "TypeAlias":  # `type X = ...`, from 3.12.
                self.values[vars(node)["name"].id] = vars(node)["value"]

    def _import(self, name: str, target: str) -> None:
        self.bound[name] += self.imports.get(name) != target
        self.imports[name] = target

    def expand(self, node: ast.expr) -> ast.expr:
        self.budget = MAX_EXPANSIONS  # Aliases can refer to each other without end.
        expanded: ast.expr = self.visit(copy.deepcopy(node))
        return expanded

    def annotation(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            try:
                node = ast.parse(node.value.strip(), mode="eval").body
            except SyntaxError:
                return node
        return self.expand(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if self.bound[node.id] == 0 and node.id in BUILTIN_TYPES:
            return _Known(node.id, ast.Load())
        if self.bound[node.id] == 1 and node.id in self.values and self.budget > 0:
            self.budget -= 1
            value = self.values.pop(node.id)  # Absent while it is expanded: it may name itself.
            try:
                expanded: ast.AST = self.visit(copy.deepcopy(value))
            finally:
                self.values[node.id] = value
            return expanded
        return self._imported(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self._imported(node)

    def _imported(self, node: ast.expr) -> ast.expr:
        first, dot, rest = ast.unparse(node).partition(".")
        if self.bound[first] == 1 and first in self.imports:
            module, _, name = (self.imports[first] + dot + rest).rpartition(".")
            if known := EXPORTS.get(module, {}).get(name):
                return _Known(known, ast.Load())
        return node


# The class keeps the name `Name`, by which `ast.unparse` picks how to print a node.
_Known: type[ast.Name] = type("Name", (ast.Name,), {})


def _known(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) and type(node) is _Known else None


class _File:
    def __init__(self, source: str, path: Path) -> None:
        self.source, self.path = source, path
        self.lines = source.split("\n")
        self.module = ast.parse(source)
        self.names = _Names(self.module)
        self.problems: list[Problem] = []

    def tasks(self) -> list[TaskInfo]:
        functions = [node for node in ast.walk(self.module) if isinstance(node, Function)]
        functions.sort(key=lambda node: node.lineno)
        return [
            self._task(node) for node in functions if any(map(self._marks, node.decorator_list))
        ]

    def _marks(self, decorator: ast.expr) -> bool:
        decorator = decorator.func if isinstance(decorator, ast.Call) else decorator
        return _known(self.names.expand(decorator)) == "task"

    def _task(self, node: Function) -> TaskInfo:
        self.problems = []
        outermost = node.decorator_list[0]
        if isinstance(outermost, ast.Call) or not self._marks(outermost):
            self._complain(outermost, "Write `@task` first and without parentheses.")
        if node not in self.module.body:
            self._complain(node, "Define a task at the top level of its file.")
        elif self.names.bound[node.name] > 1:
            self._complain(node, f"This file defines {node.name} more than once. Rename one.")
        arguments = node.args
        for extra in filter(None, (*arguments.posonlyargs, arguments.vararg, arguments.kwarg)):
            self._complain(extra, signature.ONLY_NAMED)
        defaults = [*[None] * len(arguments.args), *arguments.defaults][len(arguments.defaults) :]
        parameters = tuple(
            self._parameter(argument, default)
            for argument, default in zip(
                (*arguments.args, *arguments.kwonlyargs),
                (*defaults, *arguments.kw_defaults),
                strict=True,
            )
        )
        returns, plain = "Any", True
        if node.returns:
            returns, plain = self._value_type(self.names.annotation(node.returns), node.returns)
        doc = ast.get_docstring(node) or ""
        has_body = not signature.is_contract(node.body)
        for message in signature.faults(doc, has_body, parameters):
            self._complain(node, message)
        return TaskInfo(
            name=node.name,
            path=self.path,
            doc=doc,
            line=node.lineno - 1,
            has_body=has_body,
            parameters=parameters,
            returns=returns,
            plain_result=plain,
            problems=self.problems,
            source=self.source,
        )

    def _parameter(self, argument: ast.arg, default: ast.expr | None) -> Parameter:
        name, written = argument.arg, argument.annotation
        if written is None:
            self._complain(argument, signature.unannotated(name))
            return Parameter(name, "Any")
        kind = self.names.annotation(written)
        base, markers = _split(kind)
        if _known(base) == "GitRepo":
            if default:
                self._complain(default, 'A repository has no default. Use Folder("path").')
            return Parameter(name, "GitRepo", "repo", grant=self._grant(markers, written))
        if _known(kind) == "Task":
            worker = None if default is None else ast.unparse(default).strip("'")
            return Parameter(name, "Task", "task", default is None, worker)
        text, plain = self._value_type(kind, written)
        parameter = Parameter(name, text, required=default is None, plain=plain)
        if isinstance(kind, ast.Subscript) and _known(kind.value) == "Literal" and plain:
            parameter = replace(parameter, choices=plain_type(text).__args__)
        if default is None:
            return parameter
        try:
            value = json.dumps(ast.literal_eval(self.names.expand(default)), allow_nan=False)
        except (ValueError, TypeError):
            return replace(parameter, default=ast.unparse(default), plain=False)
        parameter = replace(parameter, default=json.loads(value))
        if _is_plainly_wrong(parameter):
            self._complain(
                default, f"The default of {name} does not fit {text}. Change one of them."
            )
        return parameter

    def _value_type(self, kind: ast.expr, written: ast.expr) -> tuple[str, bool]:
        names = [node for node in ast.walk(kind) if isinstance(node, ast.Name | ast.Attribute)]
        spelled = {ast.unparse(node).rpartition(".")[2] for node in names}
        if any(_known(node) in (*MARKERS, "GitRepo", "Task") for node in names):
            self._complain(written, signature.NESTED)
        elif doubtful := spelled & {"GitRepo", "May"}:
            self._complain(written, f"Import {min(doubtful)} from shepherd_ls, once.")
        elif twice := {name for name in spelled if self.names.bound[name] > 1}:
            self._complain(written, f"{min(twice)} is defined more than once. Keep one.")
        text = ast.unparse(kind)
        if all(map(_known, names)) and plain_type(text) is not None:
            return text, True
        return ast.unparse(written).strip("'"), False

    def _grant(self, nodes: list[ast.expr], written: ast.expr) -> Grant:
        try:
            return Grant.of([_marker(node) for node in nodes])
        except ValueError as error:
            self._complain(written, str(error))
            return Grant(writable=())

    def _complain(self, node: ast.expr | ast.stmt | ast.arg, message: str) -> None:
        before = self.lines[node.lineno - 1].encode()[: node.col_offset]
        self.problems.append(Problem(node.lineno - 1, len(before.decode()), message))


def _is_plainly_wrong(parameter: Parameter) -> bool:
    if parameter.default is None:
        return False
    if parameter.choices:
        return parameter.default not in parameter.choices
    found = type(parameter.default).__name__
    scalar = parameter.type in ("str", "int", "float", "bool")
    return scalar and found != parameter.type and (parameter.type, found) != ("float", "int")


def _split(node: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """`May[X, a, b]` as X and its markers."""
    match node:
        case ast.Subscript(value=head, slice=ast.Tuple(elts=[first, *markers])) if (
            _known(head) == "Annotated"
        ):
            base, inner = _split(first)
            return base, inner + markers
    return node, []


def _marker(node: ast.expr) -> tuple[str, list[Any]]:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = _known(call.func)
    unreadable = ValueError(
        f"The grant {ast.unparse(node)} cannot be read without running the file. "
        f"Use {', '.join(MARKERS)}, with strings written out."
    )
    if name is None or name not in MARKERS or call.keywords:
        raise unreadable
    values = []
    for argument in call.args:
        try:
            if isinstance(argument, ast.Starred):
                values += list(ast.literal_eval(argument.value))
            else:
                values.append(ast.literal_eval(argument))
        except (ValueError, TypeError):
            raise unreadable from None
    return name, values
