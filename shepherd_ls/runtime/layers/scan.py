"""The stat walk that finds what has changed in the user's folder, and copies that into a draft.

What the walk saw in each folder is stored with the role that it gave each entry. A folder whose
entries, ignore rules and Git index are as they were costs one listing and no more. A process that
scans again has a change feed, and does not even list the folders for which that vouches.
"""

from __future__ import annotations

import marshal
import os
import stat
import time
from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.ignore import LARGEST_RULES, Rules
from shepherd_ls.runtime.layers.repository import Repository, outer_rules
from shepherd_ls.runtime.layers.roles import SETTLED, Folder, Judge, Role
from shepherd_ls.runtime.layers.snapshot import Checkout, Doubt, Tree, child
from shepherd_ls.runtime.layers.store import LayerStore

Progress = Callable[[int], None]
"""Told how many files have been copied so far. It may raise to cancel."""

_STORED = ("file", "ignored", "folder", "ignored folder")
_ROLES_VERSION = 3
"""Raise it with any change to how roles are given, so that the stored ones are given again."""


class _Seen(NamedTuple):
    """What a scan saw in one folder. Roles list only what is not a plain file."""

    stamps: dict[str, disk.Stamp]
    roles: dict[str, Role]
    rules: str
    git_index: disk.Stamp | None
    """The Git index's stamp, if a role depended on it."""
    doubt: Doubt | None = None

    def role(self, name: str) -> Role:
        return self.roles.get(name, "file") if name in self.stamps else "absent"


class Scan:
    def __init__(
        self, layer_store: LayerStore, before: Tree, draft: Draft, progress: Progress, many: float
    ) -> None:
        self._many = many
        self._layer_store = layer_store
        self._before = before
        self._draft = draft
        self._progress = progress
        self._root = os.path.normpath(layer_store.store.root / before.area)
        self._started = time.time_ns()
        self._checkouts: dict[Repository, Checkout] = {}
        self._feed = layer_store.feeds[before.area]
        self._changed = self._feed.begin([self._root])
        if self._changed is not None:
            self._changed |= layer_store.mappings.folders()
        self.updated: dict[bytes, bytes] = {}
        self.unvisited: dict[bytes, bytes] = dict(
            layer_store.store.query(
                "SELECT folder, seen FROM scans WHERE area = ?", (os.fsencode(before.area),)
            )
        )

    def run(self) -> Tree:
        root, git = Path(self._root), self._before.git
        repository = None if git else Repository.around(root)
        rules = Rules() if git else outer_rules(root, repository)
        live: list[str] = []
        secrets: list[str] = []
        pending = [Folder("", self._root, rules, repository, ignored=git, git=git)]
        if repository:
            self._checkouts[repository] = self._checkout("", repository, ())
        while pending:
            folder, seen = self._visit(pending.pop())
            if seen.doubt and folder.repository:
                known = self._checkouts[folder.repository]
                self._checkouts[folder.repository] = known._replace(doubt=seen.doubt)
            for name, role in seen.roles.items():
                if role in ("live", "secret"):
                    (live if role == "live" else secrets).append(child(folder.path, name))
                elif role in ("folder", "ignored folder"):
                    pending.append(folder.enter(name, ignored=role == "ignored folder"))
            self._progress(len(self._draft))
        return replace(
            self._before,
            live=tuple(sorted(live)),
            rules=rules.files,
            secrets=tuple(sorted(secrets)),
            checkouts=tuple(sorted(self._checkouts.values())),
        )

    def _checkout(self, path: str, repository: Repository, rules: tuple[str, ...]) -> Checkout:
        way = "/".join(Path(self._root, path).relative_to(repository.top).parts)
        git = os.path.relpath(repository.git, self._layer_store.store.root)
        return Checkout(path, way, git, repository.fold_case, rules)

    def _with_own_rules(self, folder: Folder, names: Container[str]) -> Folder:
        """To Git, a repository inside another owes nothing to the rules around it."""
        if folder.path and ".git" in names and (nested := Repository.at(Path(folder.full))):
            rules = outer_rules(nested.top, nested)
            texts = tuple(text for _, text in rules.files)
            self._checkouts[nested] = self._checkout(folder.path, nested, texts)
            folder = Folder(folder.path, folder.full, rules, nested)
        if ".gitignore" in names:
            own = disk.read_small(f"{folder.full}/.gitignore", LARGEST_RULES)
            folder = folder._replace(rules=folder.rules.plus_file(own))
        return folder

    def _visit(self, folder: Folder) -> tuple[Folder, _Seen]:
        key = os.fsencode(folder.path)
        stored = self.unvisited.pop(key, None)
        old = _Seen(*marshal.loads(stored)) if stored else _Seen({}, {}, "", None)
        stamps = old.stamps if stored and self._is_quiet(folder) else self._list(folder)
        if not folder.git:
            folder = self._with_own_rules(folder, stamps)
        rules = f"{_ROLES_VERSION} {folder.rules.key} {folder.ignored}"
        index = folder.repository.index_stamp if folder.repository else ()
        same_rules = old.rules == rules and old.git_index in (None, index)
        if same_rules and (old.stamps is stamps or old.stamps == stamps):
            return folder, old
        self._feed.list_again(folder.full)  # Its stamps may be too new to trust.
        if old.stamps is stamps:
            stamps = self._list(folder)
        # What is in doubt is judged afresh, so that the doubt goes with the file that raised it.
        same_rules = same_rules and not old.doubt
        judge = Judge(folder, stamps)
        roles: dict[str, Role] = {}
        for name in old.stamps.keys() - stamps.keys():
            if old.role(name) in _STORED:
                self._draft.delete(child(folder.path, name))
        for name, seen in stamps.items():
            unchanged = old.stamps.get(name) == seen
            was = old.role(name)
            role = was if unchanged and same_rules else judge.role(name)
            if not (unchanged and role == was):
                role = self._store(child(folder.path, name), seen, role, was)
                if not disk.is_folder(seen):
                    stamps[name] = disk.trusted(
                        seen, self._started - SETTLED * folder.holds_bytecode
                    )
            if role != "file":
                roles[name] = role
        asked_git = judge.asked_git or (same_rules and old.git_index is not None)
        new = _Seen(stamps, roles, rules, index if asked_git else None, judge.doubt)
        self.updated[key] = marshal.dumps(tuple(new), 4)
        return folder, new

    def _is_quiet(self, folder: Folder) -> bool:
        if self._changed is None or folder.full in self._changed:
            return False
        return self._feed.is_watched(folder.full)

    def _list(self, folder: Folder) -> dict[str, disk.Stamp]:
        if not folder.path and not os.access(self._root, os.R_OK | os.X_OK):
            raise UsageError(f"Cannot read the folder {self._root}. Check that it is still there.")
        self._feed.listing(folder.full)
        stamps = disk.listing(folder.full, linked := list[str]())
        self._feed.listed(folder.full, len(stamps), has_links=bool(linked))
        return stamps

    def _store(self, path: str, seen: disk.Stamp, role: Role, was: Role) -> Role:
        """Bring the draft up to date with one entry. Returns the role that it ended up with."""
        if role in ("folder", "ignored folder"):
            self._draft.folder(path, stat.S_IMODE(seen[0]))
        elif role in ("file", "ignored"):
            source = f"{self._root}/{path}"
            try:
                if not (was == role and self._is_frozen(path, source, seen)):
                    self._copy(path, seen, ignored=role == "ignored")
            except PermissionError:
                role = "live"  # As unreadable in the jail as it is to the user.
            except FileNotFoundError:
                role = "absent"
            if len(self._draft) % 256 == 0:
                self._progress(len(self._draft))
        if role not in _STORED and was in _STORED:
            self._draft.delete(path)
        return role

    def _copy(self, path: str, seen: disk.Stamp, *, ignored: bool) -> None:
        mode, size = seen[:2]
        if len(self._draft) > self._many and stat.S_ISREG(mode):
            self._draft.copy_later(path, self._root, mode, size, ignored=ignored)
        else:
            self._draft.copy(path, f"{self._root}/{path}", mode, ignored=ignored)

    def _is_frozen(self, path: str, source: str, seen: disk.Stamp) -> bool:
        entry = self._layer_store.entry(self._before, path)
        mode, size, modified = seen[:3]
        if entry is None or entry.kind != disk.kind_of(mode) or entry.size != size:
            return False
        if entry.kind == "link":
            return self._layer_store.read(entry) == os.readlink(os.fsencode(source))
        copy = f"{self._layer_store.folder(entry.layer)}/{path}"
        # Build tools go by mtime, so a touched file is copied again unless that is costly.
        timely = size > 1 << 20 or os.lstat(copy).st_mtime_ns == modified
        return timely and entry.mode == mode & 0o777 and disk.same_content(copy, source)
