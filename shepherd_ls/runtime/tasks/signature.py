"""What a task's signature says, as plain data, and the rules that every signature keeps."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from shepherd_ls.runtime.settings import HOST, HOST_FORMS

Origin = Literal["project", "user", "builtin", "python"]
MARKERS = ("ReadOnly", "ReadWrite", "Writable", "Hidden", "Network", "Folder")

ONLY_NAMED = "A task takes named parameters only. Remove `*args`, `**kwargs` and `/`."
NO_WORK = "This task has neither a docstring nor a body. Say in a docstring what is to be done."
NESTED = "Write a grant as `GitRepo` or `May[GitRepo, ...]`, by itself and on a parameter."


class Problem(NamedTuple):
    line: int
    column: int
    """Both count from 0; the column counts characters."""
    message: str


@dataclass(frozen=True)
class Grant:
    """What a task may do with one repository parameter. Paths are relative to its folder."""

    writable: tuple[str, ...] = (".",)
    hidden: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    folder: str | None = None

    @staticmethod
    def of(markers: Sequence[tuple[str, Sequence[object]]]) -> Grant:
        """Join markers, each a name with its arguments. Raises ValueError with the cure."""
        given: dict[str, list[str]] = {}
        for name, values in markers:
            if name in ("ReadOnly", "ReadWrite"):
                if values:
                    raise ValueError(f'{name} takes no paths. To name some, use Writable("path").')
            elif not values or not all(isinstance(v, str) and v and "\0" not in v for v in values):
                raise ValueError(f'{name} needs at least one string: write {name}("...").')
            given.setdefault(name, []).extend(map(str, values))
        if "ReadWrite" in given and (other := {"ReadOnly", "Writable"} & given.keys()):
            raise ValueError(f"ReadWrite and {min(other)} contradict each other. Keep one.")
        if len(given.get("Folder", ())) > 1:
            raise ValueError("A parameter binds to one folder. Keep one Folder.")
        for host in given.get("Network", ()):
            if not HOST.fullmatch(host):
                raise ValueError(f"{host!r} is not a host. Write {HOST_FORMS}.")
        default = [] if "ReadOnly" in given else ["."]
        return Grant(
            writable=tuple(map(_subpath, given.get("Writable", default))),
            hidden=tuple(map(_subpath, given.get("Hidden", ()))),
            hosts=tuple(given.get("Network", ())),
            folder=next(iter(given.get("Folder", ())), None),
        )

    @property
    def access(self) -> str:
        return "read-write" if "." in self.writable else "read-only"

    def in_words(self) -> str:
        words = self.access
        if self.writable and "." not in self.writable:
            words += f" except {', '.join(self.writable)}"
        if self.hidden:
            words += f"; hidden: {', '.join(self.hidden)}"
        if self.hosts:
            words += f"; network: {', '.join(self.hosts)}"
        return words


def _subpath(path: str) -> str:
    clean = posixpath.normpath(path)
    if clean == ".." or clean.startswith(("/", "../", "~/")):
        raise ValueError(f"{path!r} leaves the parameter's folder. Name a path inside it.")
    if "*" in clean or "?" in clean:
        raise ValueError(f"{path!r} is a pattern. Name each file or folder.")
    return clean


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    kind: Literal["value", "repo", "task"] = "value"
    required: bool = True
    default: Any = None
    choices: tuple[Any, ...] | None = None
    grant: Grant | None = None
    plain: bool = True
    """Whether its type and default can be understood without importing the task."""

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type,
            "required": self.required,
            "default": self.default,
            "choices": None if self.choices is None else list(self.choices),
        }


@dataclass(frozen=True)
class TaskInfo:
    """A task as its text shows it. A file that cannot be read is one of these, with the reason."""

    name: str
    path: Path | None = None
    origin: Origin = "project"
    doc: str = ""
    line: int = 0
    has_body: bool = False
    parameters: tuple[Parameter, ...] = ()
    returns: str = "Any"
    plain_result: bool = True
    problems: list[Problem] = field(default_factory=list)
    source: str = field(default="", repr=False)
    data: bytes = field(default=b"", repr=False)
    """The file as it was read. Consent is checked against these bytes, and these are run."""

    @property
    def grants(self) -> dict[str, Grant]:
        return {each.name: each.grant for each in self.parameters if each.grant}

    def default_folder(self, name: str) -> str:
        """What a repository parameter binds to unless the caller says otherwise."""
        grants = self.grants
        return grants[name].folder or ("." if len(grants) == 1 else name)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "doc": self.doc,
            "origin": self.origin,
            "path": None if self.path is None else str(self.path),
            "line": self.line,
            "has_body": self.has_body,
            "parameters": [each.to_json() for each in self.parameters if not each.grant],
            "grants": [
                {
                    "name": name,
                    "folder": self.default_folder(name),
                    "access": grant.access,
                    "writable": list(grant.writable),
                    "hidden": list(grant.hidden),
                    "hosts": list(grant.hosts),
                }
                for name, grant in self.grants.items()
            ],
            "returns": self.returns,
            "problems": [problem._asdict() for problem in self.problems],
        }


def faults(doc: str, has_body: bool, parameters: Sequence[Parameter]) -> list[str]:
    """What is wrong with a signature as a whole."""
    workers = sum(each.kind == "task" for each in parameters)
    rules = (
        (not doc and not has_body, NO_WORK),
        (workers > 1, "A task oversees one other task. Keep one Task parameter."),
        (workers and has_body, "A task that oversees another is a contract. Remove its body."),
    )
    return [message for broken, message in rules if broken]


def is_contract(statements: Sequence[Any]) -> bool:
    """Whether a body holds no more than a docstring, `...`, `pass` or NotImplementedError."""
    import ast

    def is_filler(node: ast.stmt) -> bool:
        if isinstance(node, ast.Raise) and node.exc:
            return ast.unparse(node.exc).partition("(")[0] == "NotImplementedError"
        return isinstance(node, ast.Pass) or (
            isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        )

    return all(map(is_filler, statements))


def unannotated(name: str) -> str:
    return f"Parameter {name} has no type. Annotate it, as in `{name}: str`."
