"""What every command is given: the workspace, the two screens, and whether to print JSON."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from shepherd_ls.cli.terminal import Screen
from shepherd_ls.runtime.errors import UsageError

if TYPE_CHECKING:
    import typer

    from shepherd_ls.runtime.workspace import Workspace

OUR_FAILURE = 125
"""The status of `exec` and `try` when the failure is ours and not their command's."""
_LARGEST = 128 << 20


class Invocation:
    def __init__(self, server: Callable[[], None]) -> None:
        self.server = server
        self.folder: str | None = None
        self.json = False
        self.stdout = Screen(1)
        self.stderr = Screen(2)
        self._answered = False

    @staticmethod
    def of(ctx: typer.Context) -> Invocation:
        assert isinstance(ctx.obj, Invocation)
        return ctx.obj

    @property
    def screen(self) -> Screen:
        """Where words for a person go. With `--json`, stdout is kept for the value."""
        return self.stderr if self.json else self.stdout

    @property
    def interactive(self) -> bool:
        return os.isatty(0) and self.screen.is_terminal

    @property
    def current_folder(self) -> Path:
        try:
            return Path.cwd()
        except FileNotFoundError as error:
            raise UsageError("The current folder no longer exists. Change to another.") from error

    @cached_property
    def root(self) -> Path:
        if self.folder is None:
            from shepherd_ls.runtime.workspace import find_root

            return find_root(self.current_folder)
        folder = os.path.expanduser(self.folder)
        if not os.path.isdir(folder):
            raise UsageError(f"{self.folder!r} is not a folder. Give -C the workspace's folder.")
        return Path(folder).resolve()

    @cached_property
    def workspace(self) -> Workspace:
        import shepherd_ls

        return shepherd_ls.open(self.root)

    def path(self, given: str, exists: Callable[[str], bool]) -> str:
        """A path relative to the workspace. In a sub-folder, what it names from there wins."""
        if not given:  # An unset shell variable must not come to mean the whole workspace.
            raise UsageError("A path is empty. Name a file or a folder.")
        if os.path.isabs(given):
            folder, name = os.path.split(os.path.normpath(given))
            return os.path.relpath(os.path.join(os.path.realpath(folder), name), self.root)
        here = self.current_folder
        if here != self.root and here.is_relative_to(self.root):
            near = os.path.relpath(here / given, self.root)
            if exists(near) or given == ".":
                return near
        return os.path.normpath(given)

    def read(self, file: str, what: str) -> bytes:
        """A file named on the command line, from here or from the workspace. `-` is stdin."""
        if file == "-":
            with open(0, "rb", closefd=False) as stdin:
                return _whole(stdin, f"The {what}")
        path = Path(file)
        if not os.path.lexists(path) and os.path.lexists(self.root / path):
            path = self.root / path
        try:
            with path.open("rb") as stream:
                return _whole(stream, f"The {what} {file}")
        except OSError as error:
            raise UsageError(
                f"Cannot read the {what} {file}: {error.strerror}. Check its path."
            ) from error

    def emit(self, value: Any) -> None:
        """Print the command's one JSON value."""
        self._answered = True
        text = json.dumps(value, indent=2 if self.stdout.is_terminal else None)
        self.stdout.write_bytes(text.encode() + b"\n")

    def fail(self, message: str) -> None:
        self.stderr.line(("error: ", "bold red"), message)
        if self.json and not self._answered:
            self.emit({"error": message})

    def close(self) -> None:
        self.screen.clear_status()
        if "workspace" in self.__dict__:
            from shepherd_ls.runtime.review.apply import notices

            for notice in notices.take(self.workspace.store):
                self.stderr.line(("warning: ", "bold yellow"), notice)
            self.workspace.close()


def _whole(stream: BinaryIO, name: str) -> bytes:
    if len(data := stream.read(_LARGEST + 1)) > _LARGEST:
        raise UsageError(f"{name} is larger than {_LARGEST >> 20} MiB. Give a smaller one.")
    return data
