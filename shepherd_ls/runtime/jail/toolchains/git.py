"""The user's Git as a jail has it: their identity and settings, and none of their credentials.

Their global files, with every `include` that applies to the workspace, become one `~/.gitconfig`.
It has the rank that theirs has, so a repository's or a test's own settings win as they do outside.
Only what a jail cannot work without is forced, through variables. A repository's own `config` is
part of the snapshot, and is covered there by a copy without credentials.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from shepherd_ls.runtime.jail.toolchains import git_settings
from shepherd_ls.runtime.layers.disk import read_small
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.gitfiles import config
from shepherd_ls.runtime.layers.repository import Repository
from shepherd_ls.runtime.layers.snapshot import Snapshot, Tree, child
from shepherd_ls.runtime.layers.store import LayerStore

_FORCED = {
    # A frozen copy has new inodes and ctimes; without these, `git status` rehashes every file.
    "core.checkStat": "minimal",
    "core.trustctime": "false",
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "safe.directory": "*",
    # No key comes along, and nobody is there to give a passphrase.
    "commit.gpgSign": "false",
    "tag.gpgSign": "false",
    "tag.forceSignAnnotated": "false",
    "push.gpgSign": "false",
}
_IDENTITY = "GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL"
_PATHS = (
    r"core\.(excludesfile|attributesfile|hookspath)|commit\.template|init\.templatedir"
    r"|mailmap\.file|blame\.ignorerevsfile|diff\.orderfile|http\.(.*\.)?sslca(info|path)"
)
_DEFAULT_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}
_RULES_FILE = r"(?i).*(ignore|exclude|attributes)[^/]*"
_PACK = r"(?:(.*)/)?objects/pack/pack-[0-9a-f]+\.pack"
_ALTERNATES_DEPTH = 5


def variables(*, writable: bool) -> dict[str, str]:
    """`writable` says whether the run may write to `.git`."""
    # Git LFS stores each changed file that it is shown, even for a `git status`.
    forced = _FORCED if writable else _FORCED | {"lfs.storage": "/tmp/.git-lfs"}
    env = {
        "GIT_PAGER": "cat",
        "GIT_EDITOR": "true",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",  # Or every `git status` would put an index in a layer.
        "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
        "GIT_CONFIG_COUNT": str(len(forced)),
    }
    for number, (key, value) in enumerate(forced.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env | {
        name: value for name, value in os.environ.items() if re.fullmatch(_IDENTITY, name)
    }


class UsersGit:
    """What one jail is shown outside the snapshot."""

    def __init__(self, layer_store: LayerStore) -> None:
        self._layer_store = layer_store
        self._root = layer_store.store.root
        self._repository = Repository.around(self._root)
        self._lenders: dict[str, list[str]] = {}

    @cached_property
    def global_config(self) -> bytes:
        return git_settings.render(self._entries)

    @cached_property
    def pointers(self) -> dict[str, bytes]:
        """The `.git` file of a worktree or submodule, if the workspace is a folder further down."""
        found = self._repository
        if found and found.top != self._root and (found.top / ".git").is_file():
            return {f"{found.top}/.git": os.fsencode(f"gitdir: {found.git}\n")}
        return {}

    def readable(self, snapshot: Snapshot) -> list[str]:
        """The files that settings name, and the objects that the snapshot's repositories borrow."""
        found = list(self._named_files)
        for tree in snapshot.trees:
            for folder in git_folders(tree):
                if (objects := _objects(self._root, tree, folder)) not in self._lenders:
                    shown = self._layer_store.entry(tree, child(folder, "HEAD"))  # Or it is hidden.
                    self._lenders[objects] = list(_lenders(objects)) if shown else []
                found += self._lenders[objects]
        return found

    @cached_property
    def _entries(self) -> list[config.Entry]:
        found = self._repository
        entries = git_settings.usable(config.user_entries(found.git if found else None))
        defaults = {"user.name": "Agent", "user.email": os.environ.get("EMAIL", "agent@localhost")}
        for key, name in _DEFAULT_FILES.items():
            if os.path.isfile(path := config.xdg_folder() / name):
                defaults[key] = str(path)
        given = dict(entries)
        return [*(each for each in defaults.items() if each[0] not in given), *entries]

    @cached_property
    def _named_files(self) -> list[str]:
        named = [value for key, value in self._entries if value and re.fullmatch(_PATHS, key)]
        own = self._repository and read_small(self._repository.common / "config")
        for key, value in config.parse(own or b""):
            # This file is the project's word, so it may only name what looks like a file of rules.
            if value and key in _DEFAULT_FILES:
                real = os.path.realpath(os.path.expanduser(value))
                if re.fullmatch(_RULES_FILE, real) and os.path.isfile(real):
                    named.append(value)
        return [os.path.expanduser(path) for path in named]


def git_folders(tree: Tree) -> list[str]:
    """Those of a tree, submodules' and nested ones too. Each has its objects showing through."""
    splits = (path.rpartition("/") for path in tree.live if path.endswith("objects"))
    folders = (folder for folder, _, name in splits if name == "objects")
    return [folder for folder in folders if tree.git or ".git" in folder.split("/")]


def fit_repositories(layer_store: LayerStore, tree: Tree) -> Tree:
    """Cover each `config` that holds a credential, and each relative path to a lender."""
    with Draft(layer_store, tree) as draft:
        for folder in git_folders(tree):
            others = child(folder, "worktrees")
            linked = layer_store.walk(tree, others) if layer_store.entry(tree, others) else ()
            paths = [child(folder, name) for name in ("config", "config.worktree")]
            paths += (each.path for each in linked if each.path.endswith("/config.worktree"))
            for path in paths:
                if (file := layer_store.entry(tree, path)) and file.kind == "file":
                    entries = config.parse(layer_store.read(file))
                    if (kept := git_settings.without_credentials(entries)) != entries:
                        draft.write(path, git_settings.render(kept), file.mode, ignored=True)
            objects = _objects(layer_store.store.root, tree, folder)
            if not all(map(os.path.isabs, _alternates(objects))):  # A work folder lies elsewhere.
                text = "".join(f"{path}\n" for path in _lenders(objects, depth=1))
                path = child(folder, "objects/info/alternates")
                draft.write(path, os.fsencode(text), ignored=True)
        return tree.plus(draft.seal())


def is_users_pack(layer_store: LayerStore, tree: Tree, path: str, size: int) -> bool:
    """Git sets the time of a pack that has an object it was about to write. That is no change.

    Were it stored as one, a `git add` could cost a step as much as the whole history holds.
    """
    match = path.endswith(".pack") and re.fullmatch(_PACK, path)
    if not match or (match[1] or "") not in git_folders(tree) or layer_store.verdict(tree, path):
        return False
    real = layer_store.store.root / tree.area / path
    return os.path.isfile(real) and os.path.getsize(real) == size


def _objects(root: Path, tree: Tree, folder: str) -> str:
    return os.path.normpath(root / tree.area / folder / "objects")


def _alternates(objects: str) -> list[str]:
    lines = os.fsdecode(read_small(f"{objects}/info/alternates") or b"").splitlines()
    return [line for line in lines if line and not line.startswith("#") and "\0" not in line]


def _lenders(objects: str, depth: int = _ALTERNATES_DEPTH) -> Iterator[str]:
    for line in _alternates(objects) if depth else ():
        path = os.path.normpath(os.path.join(objects, line))
        # The line is the project's word, so it may only lead to the objects of a real repository.
        real = Path(os.path.realpath(path))
        if real.name == "objects" and os.path.isfile(real.parent / "HEAD"):
            yield path
            yield from _lenders(str(real), depth - 1)
