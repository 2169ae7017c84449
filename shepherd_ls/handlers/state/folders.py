"""Which workspaces the editor's folders and documents belong to, and how it spells them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from shepherd_ls.handlers.protocol.wire import off_loop
from shepherd_ls.handlers.state.documents import Documents, path_of, real, uri_of
from shepherd_ls.handlers.state.folder import Folder
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.store import Store

if TYPE_CHECKING:
    from shepherd_ls.runtime.run import Run

_LOOSE = ""
"""The anchor of a workspace found from a file outside every folder of the client's."""


class Folders:
    """A run starts in exactly the folder that the user opened. A terminal there may choose
    another workspace, above it or inside it, so those are followed too."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._given: dict[Path, str] = {}
        self._known: dict[Path, Folder] = {}
        self._spellings: dict[Path, Path] = {}
        self._uris: dict[Path, str] = {}
        """Those of closed files, which a large run needs again with each change."""
        self._searched: set[Path] = set()

    def __iter__(self) -> Iterator[Folder]:
        return iter(list(self._known.values()))

    def add(self, uri: str) -> None:
        if spelled := path_of(uri):
            root = self.learn_spelling(spelled, overrule=True)
            self._given[root] = uri
            self._folder(root, uri)

    def remove(self, uri: str) -> list[Folder]:
        """Gives the workspaces that are now to be closed."""
        anchors = {each for each in self._given.values() if path_of(each) == path_of(uri)}
        self._given = {root: each for root, each in self._given.items() if each not in anchors}
        for folder in self:
            folder.anchors -= anchors
        self.search_again()
        return [self._known.pop(folder.root) for folder in self if not folder.anchors]

    def learn_spelling(self, spelled: Path, *, overrule: bool = False) -> Path:
        """Note how the client names a folder and those above it. Gives its real path."""
        before = dict(self._spellings)
        for each in (spelled, *spelled.parents):
            self._spellings.setdefault(real(each), each)
        if overrule:
            self._spellings[real(spelled)] = spelled
        if self._spellings != before:
            self._uris.clear()
        return real(spelled)

    def uri(self, path: Path) -> str:
        if document := self._documents.opened(path):
            return document.uri
        if path in self._given:
            return self._given[path]
        if path not in self._uris:
            known = next((each for each in (path, *path.parents) if each in self._spellings), None)
            spelled = self._spellings[known] / path.relative_to(known) if known else path
            self._uris[path] = uri_of(spelled)
        return self._uris[path]

    def search_again(self) -> None:
        self._searched.clear()

    def unsearched(self) -> set[Path]:
        return {*self._given, *(each.path.parent for each in self._documents)} - self._searched

    async def search(self) -> None:
        """Find the workspace that a terminal would use in each folder and beside each document."""
        if starts := self.unsearched():
            roots = await off_loop(lambda: {each: _with_runs(each) for each in starts})
            self._searched |= starts
            for start, root in roots.items():
                wanted = start in self._given or any(
                    start == d.path.parent for d in self._documents
                )
                if root and wanted:
                    self._folder(root, self._anchor(start))

    async def containing(self, uri: str | None) -> Folder:
        """Where a run for this folder or file starts."""
        if uri is None:
            if self._given:
                return self._known[next(iter(self._given))]
            if not (documents := list(self._documents)):
                raise UsageError("No folder is open. Open one, or pass its URI as `folder`.")
            uri = documents[-1].uri
        if (spelled := path_of(uri)) is None:
            raise UsageError(f"{uri!r} is not a local folder. Pass a file:// URI.")
        path = real(spelled)
        if path in self._known:
            return self._known[path]
        start = spelled if path.is_dir() else spelled.parent
        if given := self._given_above(path):
            # In a mere folder of projects, the project is the workspace.
            inner = await off_loop(_find_root, start)
            is_project = inner.is_relative_to(given) and _is_marked(inner) and not _is_marked(given)
            return self._folder(inner if is_project else given, self._anchor(path))
        if not start.is_dir():
            raise UsageError(f"{start} is not a folder. Open or name one that exists.")
        return self._folder(await off_loop(_find_root, self.learn_spelling(start)), _LOOSE)

    def follow(self, spelled: Path) -> Folder:
        """Exactly this folder, as a workspace."""
        root = self.learn_spelling(spelled)
        return self._folder(root, self._anchor(root))

    async def find(self, ref: str) -> tuple[Folder, Run]:
        for folder in self:
            if seen := folder.seen.get(ref):
                return folder, seen.run
        self.search_again()
        await self.search()
        folders = [each for each in self if each.has_store]
        return await off_loop(_find_run, folders, ref)

    def _given_above(self, path: Path) -> Path | None:
        return next((each for each in (path, *path.parents) if each in self._given), None)

    def _anchor(self, path: Path) -> str:
        given = self._given_above(path)
        return self._given[given] if given else _LOOSE

    def _folder(self, root: Path, anchor: str) -> Folder:
        if root not in self._known:
            self._known[root] = Folder(root)
        self._known[root].anchors.add(anchor)
        return self._known[root]


def _find_root(start: Path) -> Path:
    from shepherd_ls.runtime.workspace import find_root

    return find_root(start)


def _with_runs(start: Path) -> Path | None:
    root = _find_root(start)
    return root if Store(root).exists else None


def _is_marked(folder: Path) -> bool:
    return Store(folder).exists or any((folder / each).exists() for each in (".git", ".shepherd"))


def _find_run(folders: list[Folder], ref: str) -> tuple[Folder, Run]:
    runs = [(folder, run) for folder in folders for run in folder.workspace.runs()]
    if ref == "latest" and runs:
        newest = [(folder, folder.workspace.get(ref)) for folder in {each[0] for each in runs}]
        return max(newest, key=lambda each: each[1].log.record().created)
    matches = [each for each in runs if ref and each[1].id.startswith(ref)]
    if len(matches) > 1:
        ids = ", ".join(run.id for _, run in matches[:5])
        raise UsageError(f"{ref!r} could be any of the runs {ids}. Give more of the id.")
    if not matches:
        raise UsageError(f"There is no run {ref!r} in the open folders. See `shepherd-ls list`.")
    return matches[0]
