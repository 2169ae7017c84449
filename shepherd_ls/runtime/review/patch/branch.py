"""A run as a Git branch, a commit for each step that changed files. `HEAD` never moves."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers.changes import changes
from shepherd_ls.runtime.layers.ignore import is_git
from shepherd_ls.runtime.layers.repository import Repository
from shepherd_ls.runtime.layers.snapshot import Entry, Tree, child, inside, parents
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.trace.log import Log
from shepherd_ls.runtime.trace.step import Step

if TYPE_CHECKING:
    import pygit2


def export_branch(layer_store: LayerStore, log: Log, name: str) -> None:
    """Bytes go in as they are: libgit2 runs no hook, and no filter on a blob from memory."""
    from shepherd_ls.runtime.libgit2 import pygit2

    root = layer_store.store.root
    if (found := Repository.around(root)) is None:
        raise UsageError(f"{root} is not in a Git repository. Export a patch instead.")
    try:
        git = pygit2.Repository(str(found.top))
        reference = new_branch(git, name)
        branch = _Branch(git, layer_store, root.relative_to(found.top))
        before = None
        for step in log.chain():
            base, after = log.snapshots(step)
            if before is None or step.kind == "follow_up":
                branch.mirror(base.tree())
                branch.commit("Uncommitted changes that the run started from")
                before = base
            for change in changes(layer_store, before, after, base).files:
                branch.put(change.path, change.new)
            branch.commit(_message(step))
            before = after
        if not branch.tip:
            raise UsageError(f"Run {log.id} has no files to commit.")
        git.references.create(reference, branch.tip[0])
    except (pygit2.GitError, OSError, ValueError) as error:
        raise UsageError(f"Git cannot take the branch: {error}. Export a patch instead.") from error


def new_branch(git: pygit2.Repository, name: str) -> str:
    """The reference for a branch of this name, which must be free."""
    from shepherd_ls.runtime.libgit2 import pygit2

    reference = f"refs/heads/{name}"
    if name == "HEAD" or name.startswith("-") or not pygit2.reference_is_valid_name(reference):
        raise UsageError(f"{name!r} cannot be a branch's name. Choose another.")
    if reference in git.references or git.references["HEAD"].target == reference:
        raise UsageError(f"The branch {name} exists already. Choose another name.")
    return reference


class _Branch:
    def __init__(self, git: pygit2.Repository, layer_store: LayerStore, folder: Path) -> None:
        from shepherd_ls.runtime.libgit2 import pygit2

        self._git, self._layer_store = git, layer_store
        self._folder = "/".join(folder.parts)
        self._index = pygit2.Index()
        self._nested: set[str] = set()
        self._changed = False
        self.tip: list[pygit2.Oid] = []
        if not git.head_is_unborn:
            head = git.head.peel(pygit2.Commit)
            self._index.read_tree(head.tree)
            self.tip = [head.id]

    def mirror(self, tree: Tree) -> None:
        entries = {entry.path: entry for entry in self._layer_store.walk(tree)}
        self._nested = {path[:-5] for path in entries if path.endswith("/.git")}
        for tracked in [str(each.path) for each in self._index]:
            path = inside(self._folder or ".", tracked)
            if path and path not in entries and {path, *parents(path)}.isdisjoint(tree.live):
                self.put(path, None)
        for path, entry in entries.items():
            if entry.kind in ("file", "link") and not entry.ignored:
                self.put(path, entry)

    def put(self, path: str, entry: Entry | None) -> None:
        from shepherd_ls.runtime.libgit2 import pygit2

        foreign = path.startswith("../") or any(map(is_git, path.split("/")))
        if foreign or not self._nested.isdisjoint(parents(path)):
            return
        path = child(self._folder, path)
        self._changed = True
        if entry is None:
            if path in self._index:
                self._index.remove(path)
            return
        mode = (
            pygit2.enums.FileMode.BLOB_EXECUTABLE
            if entry.mode & 0o100
            else pygit2.enums.FileMode.BLOB
        )
        blob = self._git.create_blob(self._layer_store.read(entry))
        self._index.add(
            pygit2.IndexEntry(
                path, blob, pygit2.enums.FileMode.LINK if entry.kind == "link" else mode
            )
        )

    def commit(self, message: str) -> None:
        from shepherd_ls.runtime.libgit2 import pygit2

        if not self._changed:
            return
        self._changed = False
        tree = self._index.write_tree(self._git)
        if self.tip and self._git[self.tip[0]].peel(pygit2.Tree).id == tree:
            return
        author = pygit2.Signature("shepherd-ls", "shepherd-ls@localhost")
        self.tip = [self._git.create_commit(None, author, author, message, tree, self.tip)]


def _message(step: Step) -> str:
    files = ", ".join(step.files).encode(errors="replace").decode()
    subject = " ".join(f"Step {step.n}: {step.tool or step.kind} {files}".split())[:72]
    return f"{subject}\n\n{json.dumps(step.input, indent=2):.4000}\n" if step.input else subject
