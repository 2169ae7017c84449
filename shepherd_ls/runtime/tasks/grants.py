"""The words of a signature: `May[GitRepo, ReadOnly]` and its kin."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated as May

__all__ = ["Folder", "GitRepo", "Hidden", "May", "Network", "ReadOnly", "ReadWrite", "Writable"]


class GitRepo:
    """A folder that a task is given, under Git or not. Unless narrowed, it may be written."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"GitRepo({str(self.path)!r})"


class ReadOnly:
    """The folder may be read and not written."""


class ReadWrite:
    """The folder may be read and written."""


class Marker:
    """A part of a grant that names paths or hosts."""

    def __init__(self, first: str, /, *more: str) -> None:
        self.values = (first, *more)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.values))})"


class Writable(Marker):
    """Only these paths in the folder may be written: `Writable("tests")`."""


class Hidden(Marker):
    """These paths in the folder may be neither read nor written: `Hidden("secrets")`."""


class Network(Marker):
    """The run may reach these hosts: `Network("example.org", "registries")`."""


class Folder(Marker):
    """What the parameter binds to unless the caller says otherwise: `Folder("../library")`."""

    def __init__(self, path: str, /) -> None:
        super().__init__(path)
