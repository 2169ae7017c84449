"""Dating a view's sources, so that make, cargo and the like rebuild what they must and no more.

Such tools take an output for current if it is newer than its sources. That holds in one folder,
but a view mixes folders: its sources may be some of a run's and some of the user's, while its
outputs were made by the run, from all of its own, or by the user, from theirs. So the view is
compared with each tree that outputs were made from. A source with the same bytes takes that
tree's mtime if it is later; one with other bytes is dated just after the newest such output.
The new dates are one more layer, of copies, which serves both backends and proposes nothing.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Collection, Iterable

from shepherd_ls.runtime.layers.build_outputs import newest_shown, newest_stored
from shepherd_ls.runtime.layers.changes import candidates
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.freeze import freeze
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Entry, Snapshot, Tree
from shepherd_ls.runtime.layers.store import LayerStore

_SECOND = 1_000_000_000
_STEP = 1000
"""Nanoseconds between two new dates, which keep the order of the old ones."""
_CLOCK_LAG = 20_000_000
"""File systems stamp with a clock that runs up to a tick behind."""


def after_users_builds(
    layer_store: LayerStore, base: Snapshot, view: Snapshot, known: int = 0
) -> tuple[Snapshot, int]:
    """The view, dated against what the user has built since `base` and `known`, and when that was.

    The user's outputs show through live, so they may be younger than any snapshot.
    """
    built = _shown(layer_store, base, view, known)
    if not built:
        return view, known
    dates = _Dates(layer_store, base, view)
    today = (freeze(layer_store, tree.area, lambda _: None) for tree in _projects(view))
    dates.follow(Snapshot(tuple(today)), built)
    return dates.applied(), built


def after_rebase(
    layer_store: LayerStore, view: Snapshot, base: Snapshot, run: Snapshot, ground: Snapshot
) -> Snapshot:
    """The view, which is `ground` with some of what `run` changed since `base`, dated for both."""
    dates = _Dates(layer_store, base, view)
    kept = dates.restore(run, ground)
    # A run may build in its /tmp or home as well.
    private = layer_store.created(run.tree(PRIVATE).layers)
    if built := max(private, _stored(layer_store, base, run, view)):
        dates.follow(run, built)
    elif kept:  # What was kept may have been generated from what was not.
        dates.follow(run, kept, changed_since=base)
    if ground != base:
        shown = _shown(layer_store, base, view, 0)
        if built := max(shown, _stored(layer_store, base, ground, view)):
            dates.follow(ground, built)
    return dates.applied()


def _projects(snapshot: Snapshot) -> list[Tree]:
    return [tree for tree in snapshot.trees if tree.area != PRIVATE and not tree.git]


def _shown(layer_store: LayerStore, base: Snapshot, view: Snapshot, known: int) -> int:
    newest = 0
    for tree in _projects(view):
        if tree.live:
            frozen = layer_store.created(base.tree(tree.area).layers) - _CLOCK_LAG
            newest = max(newest, newest_shown(layer_store, tree, max(frozen, known)))
    return newest


def _stored(layer_store: LayerStore, base: Snapshot, maker: Snapshot, view: Snapshot) -> int:
    return max(
        (newest_stored(layer_store, base, tree, view.tree(tree.area)) for tree in _projects(maker)),
        default=0,
    )


class _Dates:
    """The mtimes that a view's sources are to have."""

    def __init__(self, layer_store: LayerStore, base: Snapshot, view: Snapshot) -> None:
        self._layer_store = layer_store
        self._base = base
        self._view = view
        self._wanted: dict[Entry, int] = {}

    def restore(self, run: Snapshot, ground: Snapshot) -> int:
        """Give files that were written anew the run's mtime, if they have its bytes.

        Returns the latest of those times.
        """
        for tree in _projects(self._view):
            for path, mine, old in self._pairs(tree, ground):
                theirs = self._layer_store.entry(run.tree(tree.area), path)
                if mine and mine != old and theirs and self._layer_store.same_content(mine, theirs):
                    self._wanted[mine] = self._layer_store.modified(theirs)
        return max(self._wanted.values(), default=0)

    def follow(self, maker: Snapshot, built: int, changed_since: Snapshot | None = None) -> None:
        """Allow for outputs as new as `built` that were made from `maker`.

        With `changed_since`, only from the files that it changed before `built`.
        """
        store, stale = self._layer_store, set[Entry]()
        areas = {tree.area for tree in maker.trees}
        for tree in (tree for tree in _projects(self._view) if tree.area in areas):
            missing = []
            for path, mine, theirs in self._pairs(tree, maker):
                if changed_since and (
                    theirs == store.entry(changed_since.tree(tree.area), path)
                    or (theirs and store.modified(theirs) > built)
                ):
                    continue
                if mine is None:
                    missing.append(path)
                elif not (theirs and store.same_content(mine, theirs)):
                    stale.add(mine)
                elif self._time(mine) <= built:
                    self._wanted[mine] = max(self._time(mine), store.modified(theirs))
            stale.update(self._neighbours(tree, missing))
        times = {entry: at for entry in stale if (at := self._time(entry)) <= built}
        order = {at: place for place, at in enumerate(sorted(set(times.values())), 1)}
        for entry, at in times.items():
            self._wanted[entry] = _just_after(built, entry.path) + order[at] * _STEP

    def applied(self) -> Snapshot:
        store, view = self._layer_store, self._view
        for tree in _projects(view):
            with Draft(store, tree) as draft:
                for entry, modified in self._wanted.items():
                    if entry.layer in tree.layers and modified != store.modified(entry):
                        draft.redate(entry, modified)
                view = view.with_tree(tree.plus(draft.seal()))
        return view

    def _time(self, entry: Entry) -> int:
        return self._wanted.get(entry) or self._layer_store.modified(entry)

    def _pairs(
        self, tree: Tree, snapshot: Snapshot
    ) -> Iterable[tuple[str, Entry | None, Entry | None]]:
        """The sources that the two trees may not share: each path, with its file in either."""
        store, other = self._layer_store, snapshot.tree(tree.area)
        scope = Scope(store, self._base, tree)
        for path, touched in candidates(store, other, tree, scope).items():
            if touched.ignored or scope.is_cache(path) or scope.is_foreign(path):
                continue
            mine, theirs = _file(store.entry(tree, path)), _file(store.entry(other, path))
            if mine != theirs and not (mine and mine.ignored) and not scope.is_ignored(path):
                yield path, mine, theirs

    def _neighbours(self, tree: Tree, missing: Collection[str]) -> Iterable[Entry]:
        """A source that is gone has no date. The smallest of its kind beside it stands in, so that
        whatever was made from all of them is made again."""
        kinds = {_kind(path) for path in missing}
        found: dict[tuple[str, str], Entry] = {}
        for folder in {folder for folder, _ in kinds}:
            for entry in self._layer_store.walk(tree, folder):
                kind = _kind(entry.path)
                if entry.kind != "file" or entry.ignored or kind not in kinds:
                    continue
                if kind not in found or entry.size < found[kind].size:
                    found[kind] = entry
        return found.values()


def _just_after(built: int, path: str) -> int:
    """Python's bytecode cache and Apple's make see whole seconds only, so they need the next."""
    if not (path.endswith(".py") or sys.platform == "darwin"):
        return built
    return max(built, min(built - built % _SECOND + _SECOND, time.time_ns() - _CLOCK_LAG))


def _file(entry: Entry | None) -> Entry | None:
    return entry if entry and entry.kind == "file" else None


def _kind(path: str) -> tuple[str, str]:
    """Its folder and suffix. A name such as `.gitignore` is all suffix."""
    folder, _, name = path.rpartition("/")
    return folder, name[name.rfind(".") :] if "." in name else ""
