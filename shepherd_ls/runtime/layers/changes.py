"""The difference of two snapshots, split into what is proposed and what is left out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from shepherd_ls.runtime.layers.left_out import shortened
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import LARGE, PRIVATE, Entry, Snapshot, Tree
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
    """Writes to ignored paths and new Git folders, and files too large or too odd to propose."""
    left_out_paths: tuple[str, ...] = ()
    """Their names, shortened if they are many."""


def changes(
    layer_store: LayerStore, before: Snapshot, after: Snapshot, origin: Snapshot | None = None
) -> Changes:
    """Costs what the layers that the two do not share hold, not what the project does.

    `origin` holds the user's files, when `before` is itself a step of a run.
    """
    files: list[Change] = []
    left_out: dict[str, str] = {}
    for tree in after.trees:
        base = before.tree(tree.area)
        if tree.area == PRIVATE or tree.git or tree.layers == base.layers:
            continue
        scope = Scope(layer_store, origin or before, tree)
        for path, touched in candidates(layer_store, base, tree, scope).items():
            if scope.is_cache(path):
                continue
            if scope.is_foreign(path):
                if not (touched.is_folder or scope.is_gits_own(path)):
                    folder = scope.foreign_folder(path)
                    left_out[tree.outer(path)] = folder and tree.outer(folder)
                continue
            old, new = (layer_store.entry(each, path, folders=False) for each in (base, tree))
            if _same(layer_store, old, new):
                continue
            if scope.is_ignored(path) or _unfit(old) or _unfit(new):
                left_out[tree.outer(path)] = ""
            else:
                files.append(Change(tree.outer(path), old, new))
    files.sort(key=lambda change: change.path)
    return Changes(tuple(files), len(left_out), shortened(left_out))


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


def _unfit(entry: Entry | None) -> bool:
    return entry is not None and (entry.kind == "special" or entry.size > LARGE)


def _same(layer_store: LayerStore, old: Entry | None, new: Entry | None) -> bool:
    if old is None or new is None or old == new:
        return old == new
    return not (old.mode ^ new.mode) & 0o100 and layer_store.same_content(old, new)
