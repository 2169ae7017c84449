"""What Git knows of a folder, read from its files, without running Git on the host."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.gitfiles import config
from shepherd_ls.runtime.layers.gitfiles.index import Index
from shepherd_ls.runtime.layers.ignore import DEFAULTS, LARGEST_RULES, Rules
from shepherd_ls.runtime.layers.snapshot import Doubt


class Repository:
    def __init__(self, top: Path, git: Path) -> None:
        self.top = top
        self.git = git
        shared = disk.read_small(git / "commondir")
        self.common = (git / os.fsdecode(shared.strip())).resolve() if shared else git

    @staticmethod
    def at(top: Path) -> Repository | None:
        """The repository whose work tree starts here: a plain one, a submodule or a worktree."""
        git = top / ".git"
        pointer = disk.read_small(git, 4096) or b""
        if pointer.startswith(b"gitdir:") and b"\0" not in pointer:
            git = top / os.fsdecode(pointer[7:].strip())
        found = Repository(top, git.resolve()) if os.path.isfile(git / "HEAD") else None
        # The pointer is the project's word, so it may only lead to a real Git folder.
        return found if found and os.path.isdir(found.common / "objects") else None

    @staticmethod
    def around(folder: Path) -> Repository | None:
        """The repository that a folder is part of. Dotfiles in the home folder do not count."""
        home = Path.home().resolve()
        for top in (folder, *folder.parents):
            if top == home:
                break
            if found := Repository.at(top):
                return found if top == folder or found.rules_above(folder) is not None else None
        return None

    def rules_above(self, folder: Path) -> Rules | None:
        """The rules that reach a folder from above, or None if they ignore the folder itself."""
        rules = Rules.of((), fold_case=self.fold_case)
        own = self._config.get("core.excludesfile", str(config.xdg_folder() / "ignore"))
        for path in (self.top / os.path.expanduser(own or ""), self.common / "info" / "exclude"):
            rules = rules.plus_file(disk.read_small(os.path.realpath(path), LARGEST_RULES))
        here = self.top
        for name in folder.relative_to(self.top).parts:
            rules = rules.plus_file(disk.read_small(here / ".gitignore", LARGEST_RULES))
            here /= name
            if rules.ignores(name, folder=True) and not self.tracks(str(here)):
                return None
            rules = rules.enter(name)
        return rules

    @property
    def fold_case(self) -> bool:
        return config.is_true(self._config.get("core.ignorecase", ""))

    @cached_property
    def index_stamp(self) -> disk.Stamp:
        try:
            return disk.stamp(os.stat(self.git / "index"))
        except OSError:
            return ()

    def tracks(self, full: str) -> bool | Doubt:
        """Whether the index holds this file or one below this folder; such are never ignored."""
        return self._index.tracks(full[len(str(self.top).rstrip("/")) + 1 :])

    @cached_property
    def _config(self) -> dict[str, str | None]:
        return dict(config.all_entries(self.git, self.common))

    @cached_property
    def _index(self) -> Index:
        def read(name: str) -> bytes | None:
            with suppress(OSError):
                path = os.path.realpath(self.git / name)
                return disk.read_small(path, min(os.path.getsize(path), 1 << 30))
            return None

        return Index.load(read, fold_case=self.fold_case) if self.index_stamp else Index(())


def outer_rules(folder: Path, repository: Repository | None) -> Rules:
    """The rules that a folder starts with; sensible ones if nobody wrote any."""
    above = (repository and repository.rules_above(folder)) or Rules.of(())
    top = repository.top if repository else folder
    places = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    if any(os.path.isfile(place / ".gitignore") for place in places):
        return above
    return Rules.of((("", DEFAULTS), *above.files), fold_case=above.fold_case)
