"""What becomes of each of the user's files in a run: copied, shown through, or kept out."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Literal, NamedTuple

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.ignore import CACHES, OTHER_HISTORIES, Rules, is_secret
from shepherd_ls.runtime.layers.repository import Repository
from shepherd_ls.runtime.layers.snapshot import LARGE, Doubt, child

Role = Literal["file", "ignored", "folder", "ignored folder", "live", "secret", "absent"]
"""The first four are frozen, and only a `file` is proposed. An `ignored folder` is part of `.git`
or holds something tracked; any other that is ignored is `live`, and shows through."""

BYTECODE = "__pycache__"
SETTLED = 2_000_000_000
"""Bytecode knows its source by size and whole seconds, so a fresher one could hide a run's edit."""


class Folder(NamedTuple):
    """A folder of the user's, with all that bears on its entries."""

    path: str
    full: str
    rules: Rules
    repository: Repository | None
    ignored: bool = False
    git: bool = False
    secret: bool = False
    """It is, or lies in, an ignored folder with a secret's name."""

    @property
    def holds_bytecode(self) -> bool:
        return self.path.rpartition("/")[2] == BYTECODE

    def enter(self, name: str, *, ignored: bool) -> Folder:
        return Folder(
            child(self.path, name),
            os.path.join(self.full, name),
            self.rules.enter(name),
            self.repository,
            ignored,
            self.git or name == ".git",
            self.secret or (ignored and is_secret(name)),
        )


class Judge:
    """Gives the entries of one folder their roles, and notes what that rested on."""

    def __init__(self, folder: Folder, stamps: Mapping[str, disk.Stamp]) -> None:
        self._folder = folder
        self._stamps = stamps
        self.asked_git = False
        self.doubt: Doubt | None = None

    def role(self, name: str) -> Role:
        folder, seen = self._folder, self._stamps[name]
        kind, full = disk.kind_of(seen[0]), f"{folder.full}/{name}"
        is_folder = kind == "folder"
        if kind == "special":
            return "absent"
        if is_folder and name in CACHES and not folder.git and self._tracked(full) is not True:
            is_wanted = name == BYTECODE and not self._is_secret(name, is_folder=False)
            return "ignored folder" if is_wanted else "absent"
        if folder.ignored and folder.holds_bytecode and self._tracked(full) is not True:
            is_settled = kind == "file" and seen[3] + SETTLED < time.time_ns()
            return (
                "ignored" if is_settled and seen[1] <= LARGE and not is_secret(name) else "absent"
            )
        if is_folder and not os.access(full, os.R_OK | os.X_OK):
            return "live"
        if folder.git or name == ".git":
            return self._in_git(name, is_folder=is_folder)
        ignored = folder.ignored or folder.rules.ignores(name, folder=is_folder)
        if ignored and (tracked := self._tracked(full)) is not True:
            # In doubt, a secret is hidden and any other file is proposed.
            self.doubt = tracked or self.doubt
            is_environment = is_folder and os.path.isfile(f"{full}/pyvenv.cfg")
            if self._is_secret(name, is_folder=is_folder) and not is_environment:
                return "secret"
            if not tracked or is_environment or name in ("node_modules", *OTHER_HISTORIES):
                return "live" if is_folder or seen[1] > LARGE else "ignored"
        if is_folder:
            return "ignored folder" if ignored else "folder"
        return "live" if seen[1] > LARGE else "file"

    def _in_git(self, name: str, *, is_folder: bool) -> Role:
        if is_folder:
            bulk = name in ("objects", "lfs", "annex") and "HEAD" in self._stamps
            return "live" if bulk else "ignored folder"
        if name.endswith(".lock"):  # The user's Git is at work; the jail's need not wait.
            return "absent"
        is_index = name == "index" or name.startswith("sharedindex.")
        return "live" if self._stamps[name][1] > LARGE and not is_index else "ignored"

    def _is_secret(self, name: str, *, is_folder: bool) -> bool:
        """A tracked `secrets/.gitkeep` must not bring its ignored neighbours into the jail."""
        beside = not is_folder and is_secret(self._folder.path.rpartition("/")[2])
        return self._folder.secret or beside or is_secret(name)

    def _tracked(self, full: str) -> bool | Doubt:
        self.asked_git = True
        return self._folder.repository.tracks(full) if self._folder.repository else False
