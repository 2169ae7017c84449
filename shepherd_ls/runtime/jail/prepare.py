"""The snapshot that a run starts from: the user's files, shaped by the run's grants."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.cell import Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.toolchains.git import fit_repositories
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.freeze import Progress, freeze
from shepherd_ls.runtime.layers.repository import Repository
from shepherd_ls.runtime.layers.roles import BYTECODE
from shepherd_ls.runtime.layers.snapshot import Snapshot, Tree, inside, parents
from shepherd_ls.runtime.layers.store import LayerStore

# Files of the repository that lie outside the workspace are absent, which Git would call deleted.
_SKIP_ABSENT = "git ls-files -z -- ':/' ':!.' | git update-index -z --skip-worktree --stdin"


def freeze_granted(layer_store: LayerStore, policy: Policy, progress: Progress) -> Snapshot:
    """Every granted folder, with the Git folders that they need."""
    root = layer_store.store.root
    trees = [freeze(layer_store, area, progress) for area in policy.areas]
    for area in policy.areas:
        if repository := Repository.around(Path(os.path.normpath(root / area))):
            for git in (repository.common, repository.git):
                path = os.path.relpath(git, root)
                if all(inside(tree.area, path) is None for tree in trees):
                    trees.append(freeze(layer_store, path, progress, git=True))
    return Snapshot(tuple(fit_repositories(layer_store, tree) for tree in trees))


def shape(layer_store: LayerStore, policy: Policy, snapshot: Snapshot) -> Snapshot:
    """Empty the hidden paths, and give every granted path something to be mounted on."""
    for tree in snapshot.trees:
        with Draft(layer_store, tree) as draft:
            for path in sorted({*policy.writable, *policy.readonly, *policy.hidden}):
                if inner := inside(tree.area, path):
                    hidden = any(inside(each, path) is not None for each in policy.hidden)
                    _place(layer_store, tree, draft, inner, hidden=hidden)
            snapshot = snapshot.with_tree(tree.plus(draft.seal()))
    return snapshot


def _place(layer_store: LayerStore, tree: Tree, draft: Draft, path: str, *, hidden: bool) -> None:
    for folder in parents(path):
        if (above := layer_store.entry(tree, folder)) and not above.is_folder:
            raise UsageError(f"A grant names {path!r}, but {folder!r} is not a folder.")
    entry = layer_store.entry(tree, path)
    real = layer_store.store.root / tree.area / path
    is_file = not entry.is_folder if entry else real.is_file()
    shows_through = real.exists() and any(inside(live, path) is not None for live in tree.live)
    if entry and entry.kind == "link" and not hidden:
        raise UsageError(f"A grant names {path!r}, which is a link. Name what it points to.")
    bytecode = os.path.join(os.path.dirname(path), BYTECODE)
    if hidden and is_file and (beside := layer_store.entry(tree, bytecode)) and beside.is_folder:
        draft.folder(bytecode, opaque=True)  # It tells what the source holds.
    if hidden or not (entry or shows_through):
        if is_file:
            draft.write(path, b"", 0, ignored=True)
        else:
            draft.folder(path, opaque=True)


def quiet_git(writable_jail: Callable[[], Jail], root: Path, snapshot: Snapshot) -> Snapshot:
    """In a sub-folder of a repository, keep `git status` to what the jail can see."""
    repository = Repository.around(root)
    if repository is None or repository.top == root:
        return snapshot
    with writable_jail() as jail:
        jail.load(snapshot, snapshot, Live())
        jail.run(["sh", "-c", _SKIP_ABSENT], watch=Watch(60))
        jail.checkpoint()
    for tree in jail.snapshot.trees:
        if tree.git:
            snapshot = snapshot.with_tree(tree)
    return snapshot
