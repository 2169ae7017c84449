"""Telling the project's own paths from the rest, among those that a run has written."""

from __future__ import annotations

from typing import NamedTuple

from shepherd_ls.runtime.layers.gitfiles.index import Index
from shepherd_ls.runtime.layers.ignore import CACHES, LARGEST_RULES, Rules, is_git
from shepherd_ls.runtime.layers.snapshot import Checkout, Snapshot, Tree, child, parents
from shepherd_ls.runtime.layers.store import LayerStore


class _Folder(NamedTuple):
    rules: Rules | None
    """None inside an ignored folder."""
    checkout: Checkout | None
    foreign: str = ""
    """The outermost folder, of this one and those above, that is not the project's own."""


class Scope:
    """It goes by the `.gitignore` files of `tree`, and by the index and Git's settings of `origin`,
    which holds the user's files: what a run does to those is never accepted."""

    def __init__(self, layer_store: LayerStore, origin: Snapshot, tree: Tree) -> None:
        self._layer_store = layer_store
        self._origin = origin
        self._base = base = origin.tree(tree.area)
        self._tree = tree
        self._not_frozen = {*base.live, *base.secrets, *tree.live}
        self._checkouts = {each.folder: each for each in base.checkouts}
        self._indexes: dict[Checkout, Index] = {}
        self._folders: dict[str, _Folder] = {}

    def is_cache(self, path: str) -> bool:
        names = path.split("/")
        return not CACHES.isdisjoint(names) and any(
            name in CACHES and not self._is_tracked(way)
            for name, way in zip(names, (*parents(path), path), strict=True)
        )

    def is_foreign(self, path: str) -> bool:
        """In a Git folder, in one that shows through, or in an ignored one that the run made."""
        name = path.rpartition("/")[2]
        return bool(self.foreign_folder(path)) or path in self._not_frozen or is_git(name)

    def foreign_folder(self, path: str) -> str:
        """The outermost such folder above a path, or nothing."""
        return self._folder(path.rpartition("/")[0]).foreign

    def is_gits_own(self, path: str) -> bool:
        """What Git keeps in one of the user's repositories, and rewrites even to show a status."""
        folder, git, rest = f"/{path}".partition("/.git/")
        return bool(git) and folder[1:] in self._checkouts and not rest.startswith("hooks/")

    def is_ignored(self, path: str) -> bool:
        """A file that was there keeps its role, whatever the agent does to the rules."""
        if (old := self._layer_store.entry(self._base, path)) and not old.is_folder:
            return old.ignored
        folder, _, name = path.rpartition("/")
        rules = self._folder(folder).rules
        return (rules is None or rules.ignores(name, folder=False)) and not self._is_tracked(path)

    def _folder(self, path: str) -> _Folder:
        unknown, way = list[str](), path  # Not by recursion: a run may nest deeply.
        while way not in self._folders and way not in unknown[-1:]:
            unknown.append(way)
            way = way.rpartition("/")[0]
        for way in reversed(unknown):
            self._folders[way] = self._enter(way)
        return self._folders[path]

    def _enter(self, path: str) -> _Folder:
        checkout = self._checkouts.get(path)
        if checkout or not path:
            own = tuple(("", text) for text in checkout.rules) if checkout else ()
            fold_case = bool(checkout and checkout.fold_case)
            rules = Rules.of(own if path else self._tree.rules, fold_case=fold_case)
            return _Folder(self._with_own(rules, path), checkout)
        above, _, name = path.rpartition("/")
        outer = self._folders[above]
        if self.is_foreign(path):
            return _Folder(None, outer.checkout, outer.foreign or path)
        if outer.rules is None or outer.rules.ignores(name, folder=True):
            known = self._layer_store.entry(self._base, path) or self._is_tracked(path)
            return _Folder(None, outer.checkout, "" if known else path)
        return _Folder(self._with_own(outer.rules.enter(name), path), outer.checkout)

    def _with_own(self, rules: Rules, folder: str) -> Rules:
        entry = self._layer_store.entry(self._tree, child(folder, ".gitignore"))
        if entry is None or entry.kind != "file":
            return rules
        with self._layer_store.open(entry) as file:
            return rules.plus_file(file.read(LARGEST_RULES))

    def _is_tracked(self, path: str) -> bool:
        """Git also tracks files that the user has deleted, and a run may make them again."""
        if not (checkout := self._folder(path.rpartition("/")[0]).checkout):
            return False
        if checkout not in self._indexes:
            self._indexes[checkout] = self._index(checkout)
        inner = path.removeprefix(checkout.folder).removeprefix("/")
        return self._indexes[checkout].tracks(child(checkout.way, inner)) is True

    def _index(self, checkout: Checkout) -> Index:
        def read(name: str) -> bytes | None:
            located = self._origin.locate(f"{checkout.git}/{name}")
            entry = self._layer_store.entry(*located) if located else None
            return self._layer_store.read(entry) if entry and entry.kind == "file" else None

        return Index.load(read, fold_case=checkout.fold_case)
