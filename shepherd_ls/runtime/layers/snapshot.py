"""The values that name a state of the files. None of them touches a disk."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from shepherd_ls.runtime.store import Store

WORKSPACE = "."
PRIVATE = "~"
"""The area of the jail's own `tmp/` and `home/`, which has no folder of the user's behind it."""

LARGE = 32 << 20
"""Larger files are neither frozen nor proposed."""

Kind = Literal["file", "link", "folder", "opaque", "special", "deleted"]
"""An `opaque` folder replaces what lower layers hold at its path; a plain one merges with it."""

Doubt = Literal["unreadable", "sparse"]
"""Why a Git index cannot tell whether a path is tracked."""


class Entry(NamedTuple):
    """One line of a layer's manifest."""

    layer: str
    path: str
    kind: Kind
    mode: int = 0
    size: int = 0
    ignored: bool = False

    @property
    def is_folder(self) -> bool:
        return self.kind in ("folder", "opaque")


class Checkout(NamedTuple):
    """A Git repository that decides what is ignored and tracked in a tree, or in a folder of it."""

    folder: str
    way: str
    """That folder's path in the repository. Only for the tree's own folder may it not be empty."""
    git: str
    """The Git folder, relative to the workspace."""
    fold_case: bool
    rules: tuple[str, ...]
    """What a nested repository starts with in place of the rules around it."""
    doubt: Doubt | None = None
    """Why its index could not tell whether some ignored file is tracked."""


@dataclass(frozen=True)
class Tree:
    """One folder's state: layers, lowest first, over what shows through from the real folder."""

    area: str
    """The folder, relative to the workspace: `.`, `../sibling`, `../.git`; or `PRIVATE`."""
    layers: tuple[str, ...] = ()
    live: tuple[str, ...] = ()
    """Ignored folders, Git objects and large files: not copied, so not frozen."""
    rules: tuple[tuple[str, str], ...] = ()
    """Ignore rules from outside the folder, each with the folder's path as they see it."""
    git: bool = False
    """A Git folder that lies outside the workspace. Its changes are never proposed."""
    secrets: tuple[str, ...] = ()
    """The ignored secrets that were kept out."""
    checkouts: tuple[Checkout, ...] = ()

    def plus(self, layer: str | None) -> Tree:
        return replace(self, layers=(*self.layers, layer)) if layer else self

    def outer(self, path: str) -> str:
        """A path in this tree, made relative to the workspace."""
        return posixpath.normpath(posixpath.join(self.area, path))


@dataclass(frozen=True)
class Snapshot:
    trees: tuple[Tree, ...]

    def tree(self, area: str = WORKSPACE) -> Tree:
        return next((tree for tree in self.trees if tree.area == area), Tree(area))

    def with_tree(self, tree: Tree) -> Snapshot:
        trees = {each.area: each for each in self.trees} | {tree.area: tree}
        return Snapshot(tuple(trees.values()))

    def locate(self, path: str) -> tuple[Tree, str] | None:
        """The tree that holds a workspace-relative path, and the path inside it."""
        for tree in self.trees:
            if tree.area != PRIVATE and (inner := inside(tree.area, path)) is not None:
                return tree, inner
        return None

    def save(self, store: Store) -> str:
        # The second part is the same for every step of a run, so it is stored once.
        trees = []
        for t in self.trees:
            rest = [t.live, t.rules, t.git, {"secrets": t.secrets, "checkouts": t.checkouts}]
            trees.append([t.area, t.layers, store.put(json.dumps(rest).encode())])
        return store.put(json.dumps(trees).encode())

    @staticmethod
    def load(store: Store, key: str) -> Snapshot:
        trees = []
        for area, layers, rest in json.loads(store.get(key)):
            live, rules, git, *optional = json.loads(store.get(rest))
            more = optional[0] if optional else {}  # Format 1 has none.
            tree = Tree(area, tuple(layers), tuple(live), tuple(map(tuple, rules)), git)
            stored = (Checkout(*each) for each in more.get("checkouts", ()))
            checkouts = tuple(each._replace(rules=tuple(each.rules)) for each in stored)
            trees.append(replace(tree, secrets=tuple(more.get("secrets", ())), checkouts=checkouts))
        return Snapshot(tuple(trees))


def parents(path: str) -> Iterator[str]:
    """The folders above a relative path, outermost first."""
    end = path.find("/")
    while end != -1:
        yield path[:end]
        end = path.find("/", end + 1)


def child(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def inside(folder: str, path: str) -> str | None:
    """`path` relative to `folder` ("" for the folder itself), or None if it lies elsewhere."""
    path = posixpath.normpath(path)
    if path == folder:
        return ""
    if folder == WORKSPACE:
        rest = path
    elif path.startswith(folder + "/"):
        rest = path[len(folder) + 1 :]
    else:
        return None
    return None if rest == ".." or rest.startswith(("../", "/")) else rest
