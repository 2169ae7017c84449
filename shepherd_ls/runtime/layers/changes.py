"""The difference of two snapshots, split into what is proposed and what is left out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from shepherd_ls.runtime.layers.ignore import CACHES, Rules, is_git
from shepherd_ls.runtime.layers.snapshot import LARGE, PRIVATE, Entry, Snapshot, Tree, child
from shepherd_ls.runtime.layers.store import LayerStore


class Change(NamedTuple):
    """A file or link that differs in content, kind or executable bit. None means absent."""

    path: str
    """Relative to the workspace."""
    old: Entry | None
    new: Entry | None


@dataclass(frozen=True)
class Changes:
    files: tuple[Change, ...] = ()
    left_out: int = 0
    """Writes to ignored paths and Git folders, and files too large or too odd to propose."""


def changes(
    layer_store: LayerStore, before: Snapshot, after: Snapshot, origin: Snapshot | None = None
) -> Changes:
    """Costs what the layers that the two do not share hold, not what the project does.

    `origin` holds the user's files, when `before` is itself a step of a run.
    """
    files: list[Change] = []
    left_out = 0
    for tree in after.trees:
        base = before.tree(tree.area)
        if tree.area == PRIVATE or tree.git or tree.layers == base.layers:
            continue
        scope = Scope(layer_store, (origin or before).tree(tree.area), tree)
        for path, touched in candidates(layer_store, base, tree, scope).items():
            if scope.is_cache(path):
                continue
            if scope.is_foreign(path):
                left_out += not touched.is_folder
                continue
            old, new = _leaf(layer_store.entry(base, path)), _leaf(layer_store.entry(tree, path))
            if _same(layer_store, old, new):
                continue
            if scope.is_ignored(path) or _unfit(old) or _unfit(new):
                left_out += 1
            else:
                files.append(Change(tree.outer(path), old, new))
    return Changes(tuple(sorted(files, key=lambda change: change.path)), left_out)


class Scope:
    """Tells the project's own paths from the rest, by the ignore rules of the later tree."""

    def __init__(self, layer_store: LayerStore, base: Tree, tree: Tree) -> None:
        self._layer_store = layer_store
        self._base = base
        self._tree = tree
        self._live = {*base.live, *tree.live}
        self._rules: dict[str, Rules | None] = {}
        self._foreign: dict[str, bool] = {"": False}

    @staticmethod
    def is_cache(path: str) -> bool:
        return not CACHES.isdisjoint(path.split("/"))

    def is_foreign(self, path: str) -> bool:
        """In a Git folder, in one that shows through, or in an ignored one that the run made."""
        folder, _, name = path.rpartition("/")
        if folder not in self._foreign:
            self._foreign[folder] = self.is_foreign(folder) or (
                self._rules_in(folder) is None and not self._layer_store.entry(self._base, folder)
            )
        return self._foreign[folder] or path in self._live or is_git(name)

    def is_ignored(self, path: str) -> bool:
        """A file that was there keeps its standing, whatever the agent does to the rules."""
        if old := _leaf(self._layer_store.entry(self._base, path)):
            return old.ignored
        folder, _, name = path.rpartition("/")
        rules = self._rules_in(folder)
        return rules is None or rules.ignores(name, folder=False)

    def _rules_in(self, folder: str) -> Rules | None:
        """None inside an ignored folder."""
        if folder not in self._rules:
            rules: Rules | None = Rules.of(self._tree.rules)
            if folder:
                above, _, name = folder.rpartition("/")
                outer = self._rules_in(above)
                shut = outer is None or outer.ignores(name, folder=True)
                rules = None if outer is None or shut else outer.enter(name)
            self._rules[folder] = rules and rules.with_own(
                lambda name: self._read(child(folder, name))
            )
        return self._rules[folder]

    def _read(self, path: str) -> bytes | None:
        entry = self._layer_store.entry(self._tree, path)
        fit = entry and entry.kind == "file" and entry.size < 1 << 20
        return self._layer_store.read(entry) if entry and fit else None


def candidates(layer_store: LayerStore, base: Tree, tree: Tree, scope: Scope) -> dict[str, Entry]:
    """Every path at which the two trees may differ, with what the later one to speak says of it."""
    shared = 0
    for one, other in zip(base.layers, tree.layers, strict=False):
        if one != other:
            break
        shared += 1
    common = Tree(tree.area, tree.layers[:shared])
    found: dict[str, Entry] = {}
    for layers in (base.layers[shared:], tree.layers[shared:]):
        for path, entry in layer_store.flatten(layers).items():
            found[path] = entry
            if entry.kind == "folder" or scope.is_cache(path) or scope.is_foreign(path):
                continue
            # Whatever replaced a folder also removed all that was in it.
            if (lower := layer_store.entry(common, path)) and lower.is_folder:
                found.update((each.path, each) for each in layer_store.walk(common, path))
    return found


def _leaf(entry: Entry | None) -> Entry | None:
    return None if entry is None or entry.is_folder else entry


def _unfit(entry: Entry | None) -> bool:
    return entry is not None and (entry.kind == "special" or entry.size > LARGE)


def _same(layer_store: LayerStore, old: Entry | None, new: Entry | None) -> bool:
    if old is None or new is None or old == new:
        return old == new
    return not (old.mode ^ new.mode) & 0o100 and layer_store.same_content(old, new)
