"""What Git knows of a folder, read from its files: Git itself is never run on the host."""

from __future__ import annotations

import os
from bisect import bisect_left
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.ignore import DEFAULTS, Rules, decode

if TYPE_CHECKING:
    import pygit2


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
        for top in (folder, *folder.parents):
            if top == Path.home().resolve():
                break
            if found := Repository.at(top):
                return found if found.rules_above(folder) is not None else None
        return None

    def rules_above(self, folder: Path) -> Rules | None:
        """The rules that reach a folder from above, or None if they ignore the folder itself."""
        rules = Rules()
        for path in (_global_excludes(), self.common / "info" / "exclude"):
            if data := disk.read_small(path.resolve()):
                rules = rules.plus(decode(data))
        here = self.top
        for name in folder.relative_to(self.top).parts:
            if data := disk.read_small(here / ".gitignore"):
                rules = rules.plus(decode(data))
            here /= name
            if rules.ignores(name, folder=True) and not self.tracks(str(here)):
                return None
            rules = rules.enter(name)
        return rules

    @cached_property
    def index_stamp(self) -> disk.Stamp:
        try:
            return disk.stamp(os.stat(self.git / "index"))
        except OSError:
            return ()

    def tracks(self, full: str) -> bool:
        """Whether the index holds this file or one below this folder; such are never ignored."""
        index = self._index
        if index is None:
            return False
        path = os.fsencode(os.path.relpath(full, self.top))

        def name(position: int) -> bytes:
            return os.fsencode(index[position].path) if position < len(index) else b""

        places = range(len(index))
        if name(bisect_left(places, path, key=name)) == path:
            return True
        return name(bisect_left(places, path + b"/", key=name)).startswith(path + b"/")

    @cached_property
    def _index(self) -> pygit2.Index | None:
        if not self.index_stamp:
            return None
        import pygit2

        try:
            return pygit2.Index(str(self.git / "index"))
        except (pygit2.GitError, OSError, ValueError):
            return None  # A split or sparse index, which libgit2 does not read.


def outer_rules(folder: Path, repository: Repository | None) -> Rules:
    """The rules that a folder starts with; sensible ones if nobody wrote any."""
    above = (repository and repository.rules_above(folder)) or Rules()
    top = repository.top if repository else folder
    places = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    if any(os.path.isfile(place / ".gitignore") for place in places):
        return above
    return Rules.of((("", DEFAULTS), *above.files))


def _global_excludes() -> Path:
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git"
    for path in (Path.home() / ".gitconfig", config / "config"):
        if b"excludesfile" in (disk.read_small(path.resolve()) or b"").lower():
            import pygit2

            with suppress(KeyError, pygit2.GitError):
                return Path(pygit2.Config(str(path))["core.excludesFile"] or "").expanduser()
    return config / "ignore"
