"""Putting files on top of a snapshot."""

from __future__ import annotations

from collections.abc import Mapping

from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.snapshot import Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.review.hunks.content import Content


def stack(
    layer_store: LayerStore, snapshot: Snapshot, writes: Mapping[str, Content | None]
) -> Snapshot:
    """One more layer on each tree that is written to. None deletes."""
    areas: dict[str, list[tuple[str, Content | None]]] = {}
    for path in sorted(writes, key=lambda path: (writes[path] is not None, path)):
        if located := snapshot.locate(path):
            areas.setdefault(located[0].area, []).append((located[1], writes[path]))
    for area, files in areas.items():
        tree = snapshot.tree(area)
        with Draft(layer_store, tree) as draft:
            for path, content in files:
                old = layer_store.entry(tree, path)
                ignored = bool(old and old.ignored)
                if content is None:
                    draft.delete(path)
                elif content.link:
                    draft.link(path, content.data, ignored=ignored)
                else:
                    draft.write(path, content.data, content.mode, ignored=ignored)
            snapshot = snapshot.with_tree(tree.plus(draft.seal()))
    return snapshot
