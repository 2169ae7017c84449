"""Freezing the user's files: a stat walk, and a layer of what changed since the last one."""

from __future__ import annotations

import marshal
import math
import os
import stat
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.copiers import CopierFailed
from shepherd_ls.runtime.layers.draft import Draft, squash
from shepherd_ls.runtime.layers.ignore import CACHES, Rules, is_secret
from shepherd_ls.runtime.layers.repository import Repository, outer_rules
from shepherd_ls.runtime.layers.snapshot import LARGE, Snapshot, Tree, child
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import Store

Progress = Callable[[int], None]
"""Told how many files have been copied so far. It may raise to cancel."""

Role = Literal["file", "ignored", "folder", "ignored folder", "live", "absent"]
_STORED = ("file", "ignored", "folder", "ignored folder")
_MANY = 1000
"""After so many files, the rest are worth starting other processes for."""


class _Seen(NamedTuple):
    """What a scan saw in one folder. Roles list only what is not a plain file."""

    stamps: dict[str, disk.Stamp]
    roles: dict[str, Role]
    rules: str
    git_index: disk.Stamp | None
    """The Git index's stamp, if a role depended on it."""

    def role(self, name: str) -> Role:
        return self.roles.get(name, "file") if name in self.stamps else "absent"


class _Folder(NamedTuple):
    path: str
    rules: Rules
    repository: Repository | None
    ignored: bool
    git: bool


def freeze(layer_store: LayerStore, area: str, progress: Progress, *, git: bool = False) -> Tree:
    """The folder as it is now. Only what changed since the last call is copied."""
    store = layer_store.store
    key = os.fsencode(area)
    while not (lock := store.try_lock("freeze")):
        progress(0)
        time.sleep(0.02)
    with lock, store.busy():
        rows = store.query("SELECT snapshot FROM frozen WHERE area = ?", (key,))
        before = Snapshot.load(store, rows[0][0]).tree(area) if rows else Tree(area, git=git)
        if layer_store.missing(
            before
        ):  # It was only a copy, so the damage ends with the older runs.
            _forget(store, key)
            rows, before = [], Tree(area, git=git)
        try:
            scan, tree = _scan(layer_store, before, progress, _MANY)
        except CopierFailed:
            scan, tree = _scan(layer_store, before, progress, math.inf)
        newly_live = set(tree.live).difference(before.live)
        tree = squash(layer_store, _uncover(layer_store, tree, newly_live), floor=1)
        if tree != before or scan.updated or not rows:
            with store.transaction() as db:
                saved = Snapshot((tree,)).save(store)
                db.execute("REPLACE INTO frozen VALUES (?, ?)", (key, saved))
                db.executemany(
                    "DELETE FROM scans WHERE area = ? AND folder = ?",
                    ((key, folder) for folder in scan.unvisited),
                )
                db.executemany(
                    "REPLACE INTO scans VALUES (?, ?, ?)",
                    ((key, folder, seen) for folder, seen in scan.updated.items()),
                )
        layer_store.last_frozen[area] = (tree.layers, time.monotonic())
        return tree


def _scan(
    layer_store: LayerStore, before: Tree, progress: Progress, many: float
) -> tuple[_Scan, Tree]:
    with Draft(layer_store, before) as draft:
        scan = _Scan(layer_store, before, draft, progress, many)
        return scan, scan.run().plus(draft.seal())


def compact(layer_store: LayerStore) -> bool:
    """Let go of frozen copies of what the user has since deleted or replaced. True if any."""
    store, changed = layer_store.store, False
    if not (lock := store.try_lock("freeze")):
        return False
    with lock, store.busy():
        for key, saved in store.query("SELECT area, snapshot FROM frozen"):
            (tree,) = Snapshot.load(store, saved).trees
            if layer_store.missing(tree) or not (store.root / tree.area).is_dir():
                _forget(store, key)
                changed = True
            elif _is_mostly_dead(layer_store, tree):
                rebuilt = Snapshot((_rebuild(layer_store, tree),))
                with store.transaction() as db:
                    db.execute("REPLACE INTO frozen VALUES (?, ?)", (key, rebuilt.save(store)))
                changed = True
    return changed


def _is_mostly_dead(layer_store: LayerStore, tree: Tree) -> bool:
    """Rebuilding links every file, so it waits until a fifth of the stack is hidden."""
    if len(tree.layers) < 2:
        return False
    held = sum(size for _, size in layer_store.sizes(tree.layers).values())
    return sum(entry.size for entry in layer_store.walk(tree)) < 0.8 * held


def _forget(store: Store, key: bytes) -> None:
    with store.transaction() as db:
        db.execute("DELETE FROM frozen WHERE area = ?", (key,))
        db.execute("DELETE FROM scans WHERE area = ?", (key,))


def _uncover(layer_store: LayerStore, tree: Tree, live: set[str]) -> Tree:
    """Rebuild the stack if an old copy or deletion would hide a path that now shows through."""
    hides = any(
        entry.path == path or entry.kind != "folder"
        for path in live
        for entry in layer_store.history(tree.layers, path)
    )
    return _rebuild(layer_store, tree) if hides else tree


def _rebuild(layer_store: LayerStore, tree: Tree) -> Tree:
    """The same files in one layer, by hard links."""
    with Draft(layer_store) as draft:
        for entry in layer_store.walk(tree):
            draft.share(entry._replace(kind="folder") if entry.is_folder else entry)
        return replace(tree, layers=()).plus(draft.seal())


class _Scan:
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
        pending = [_Folder("", rules, repository, ignored=git, git=git)]
        while pending:
            folder, seen = self._visit(pending.pop())
            for name, role in seen.roles.items():
                path = child(folder.path, name)
                if role == "live":
                    live.append(path)
                elif role in ("folder", "ignored folder"):
                    pending.append(
                        _Folder(
                            path,
                            folder.rules.enter(name),
                            folder.repository,
                            ignored=role == "ignored folder",
                            git=folder.git or name == ".git",
                        )
                    )
            self._progress(len(self._draft))
        return replace(self._before, live=tuple(sorted(live)), rules=rules.files)

    def _visit(self, folder: _Folder) -> tuple[_Folder, _Seen]:
        full = os.path.join(self._root, folder.path).rstrip("/")
        stamps = self._list(full) if folder.path else self._list_root()
        if not folder.git and (".git" in stamps or ".gitignore" in stamps):
            folder = folder._replace(
                rules=folder.rules.with_own(lambda name: disk.read_small(f"{full}/{name}")),
                repository=Repository.at(Path(full)) or folder.repository,
            )
        key = os.fsencode(folder.path)
        stored = self.unvisited.pop(key, None)
        old = _Seen(*marshal.loads(stored)) if stored else _Seen({}, {}, "", None)
        rules = f"{folder.rules.key} {folder.ignored}"
        index = folder.repository.index_stamp if folder.repository else ()
        same_rules = old.rules == rules and old.git_index in (None, index)
        if same_rules and old.stamps == stamps:
            return folder, old
        roles: dict[str, Role] = {}
        for name in old.stamps.keys() - stamps.keys():
            if old.role(name) in _STORED:
                self._draft.delete(child(folder.path, name))
        for name, seen in stamps.items():
            unchanged = old.stamps.get(name) == seen
            was = old.role(name)
            role = was if unchanged and same_rules else self._role(folder, name, seen, stamps)
            if not (unchanged and role == was):
                role = self._store(child(folder.path, name), seen, role, was)
                if len(seen) > 1:
                    stamps[name] = disk.trusted(seen, self._started)
            if role != "file":
                roles[name] = role
        asked_git = folder.ignored or any(role != "folder" for role in roles.values())
        new = _Seen(stamps, roles, rules, index if asked_git and not folder.git else None)
        self.updated[key] = marshal.dumps(tuple(new), 4)
        return folder, new

    def _list_root(self) -> dict[str, disk.Stamp]:
        if not os.access(self._root, os.R_OK | os.X_OK):
            raise UsageError(f"Cannot read the folder {self._root}. Check that it is still there.")
        return self._list(self._root)

    @staticmethod
    def _list(full: str) -> dict[str, disk.Stamp]:
        stamps: dict[str, disk.Stamp] = {}
        try:
            fd = os.open(full, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            return stamps  # It went away or was locked while we walked.
        try:
            for name in os.listdir(fd):
                try:
                    s = os.lstat(name, dir_fd=fd)
                except OSError:
                    continue
                mode = s.st_mode
                if mode & 0o170000 == stat.S_IFDIR:
                    stamps[name] = (mode,)
                else:  # `disk.stamp`, inlined: this line runs for every file of the project.
                    stamps[name] = (mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)
        finally:
            os.close(fd)
        return stamps

    def _role(
        self, folder: _Folder, name: str, seen: disk.Stamp, siblings: dict[str, disk.Stamp]
    ) -> Role:
        kind = disk.kind_of(seen[0])
        is_folder = kind == "folder"
        full = f"{self._root}/{child(folder.path, name)}"
        if kind == "special" or (is_folder and name in CACHES and not folder.git):
            return "absent"
        if is_folder and not os.access(full, os.R_OK | os.X_OK):
            return "live"
        if folder.git or name == ".git":
            if is_folder:
                bulk = name in ("objects", "lfs", "annex") and "HEAD" in siblings
                return "live" if bulk else "ignored folder"
            if name.endswith(".lock"):  # The user's Git is at work; the jail's need not wait.
                return "absent"
            return "live" if seen[1] > LARGE and name != "index" else "ignored"
        ignored = folder.ignored or folder.rules.ignores(name, folder=is_folder)
        if ignored and not (folder.repository and folder.repository.tracks(full)):
            if is_secret(name) and not os.path.isfile(f"{full}/pyvenv.cfg"):
                return "absent"
            return "live" if is_folder or seen[1] > LARGE else "ignored"
        if is_folder:
            return "ignored folder" if ignored else "folder"
        return "live" if seen[1] > LARGE else "file"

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
