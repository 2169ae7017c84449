"""Writing to the workspace, all or nothing.

A row holds every file's bytes before and after. It is stored first, and deleted in the same
transaction that records the step. So a row without a live writer is a write to roll back.
"""

from __future__ import annotations

import errno
import marshal
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from shepherd_ls.runtime.errors import ConflictError, StoreError, UsageError
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.ignore import is_git
from shepherd_ls.runtime.layers.snapshot import parents
from shepherd_ls.runtime.review.hunks.content import Content, FileEdit
from shepherd_ls.runtime.review.merge.files import Obstacle, folder_of, read_at, read_disk, walk_at
from shepherd_ls.runtime.store import Store, new_id

_LOCK = "review"

_Traits = tuple[int, int, dict[str, bytes]] | None
"""What a file keeps when it is replaced: owner, group and extended attributes."""


class _Write(NamedTuple):
    path: str
    before: Content | None
    after: Content | None
    traits: _Traits


@contextmanager
def exclusive(store: Store) -> Iterator[None]:
    """One decision at a time, in any process, on a workspace that no dead one left half written."""
    with store.lock(_LOCK):
        try:
            _roll_back_all(store)
        except OSError as error:
            raise UsageError(
                f"An interrupted accept cannot be rolled back: {error}. Mend that and try again."
            ) from error
        yield


def recover(store: Store) -> None:
    """Roll back an accept whose process died. If that fails, the next decision says why."""
    if store.exists and store.query("SELECT 1 FROM journal LIMIT 1"):
        with store.lock(_LOCK), suppress(OSError):
            _roll_back_all(store)


def write(
    store: Store, edits: Sequence[FileEdit], prune: Sequence[str], record: Callable[[], object]
) -> None:
    """Make the edits, remove those of `prune` that are empty, and `record`. Hold `exclusive`."""
    root, key = store.root, new_id()
    writes = _writes(root, edits)
    folders = _folders(root, writes)
    if writes:
        row = marshal.dumps(([(w[0], _pack(w[1]), _pack(w[2]), w[3]) for w in writes], folders), 4)
        with store.transaction() as db:
            db.execute("INSERT INTO journal VALUES (?, ?)", (key, row))
    begun, path = 0, ""
    try:
        # Removals come first: they make room where a file and a folder trade places.
        for removals in (True, False):
            for each in writes:
                if (each.after is None) == removals:
                    begun, path = begun + 1, each.path
                    _put(root, key, each)
            if removals:
                for folder in prune:
                    _remove_folder(root, folder)
        with store.transaction() as db:
            record()
            db.execute("DELETE FROM journal WHERE id = ?", (key,))
    except BaseException as error:
        with suppress(OSError, StoreError):  # The row stays, for `recover`.
            if store.query("SELECT 1 FROM journal WHERE id = ?", (key,)):
                refused = isinstance(error, ConflictError)
                _roll_back(store, key, writes[: begun - refused], folders)
        if isinstance(error, OSError):
            raise UsageError(
                f"Cannot write {path}: {error.strerror}. Nothing was changed; "
                "mend that and try again."
            ) from error
        raise
    store.announce()  # The step's own signal came before its transaction was visible.


def _writes(root: Path, edits: Sequence[FileEdit]) -> list[_Write]:
    writes = []
    for edit in edits:
        for path in (edit.source, edit.path):
            names = path.split("/")[path.split("/").count("..") :]
            if not names or any(name in ("", ".", "..") or is_git(name) for name in names):
                raise UsageError(f"{path!r} is never written: it is in .git or is no plain path.")
        before, after = edit.before, edit.after
        if before and (found := read_disk(root, edit.source)) != before:
            unmoved = after and not edit.old_path and after.data == before.data
            if not (after and unmoved and isinstance(found, Content) and found.mode == before.mode):
                raise _changed(edit.source)
            # Only the mode changes, which does not disturb an editor's unsaved text.
            before, after = found, Content(found.data, after.mode, found.link)
        traits = _traits(root, edit.source) if before and not before.link else None
        if edit.old_path:
            writes.append(_Write(edit.old_path, before, None, traits))
            writes.append(_Write(edit.path, None, after, traits))
        elif before != after:
            writes.append(_Write(edit.path, before, after, traits))
    return sorted(writes, key=lambda each: each.after is not None)


def _folders(root: Path, writes: Sequence[_Write]) -> dict[str, int | None]:
    """The mode of each folder that the writes may make or remove. None: it is not there."""
    paths = {folder for each in writes for folder in parents(each.path)}
    for each in writes:
        if each.before is None:
            with suppress(OSError), folder_of(root, each.path) as (fd, name):
                paths.update(path for path, is_folder in walk_at(fd, name, each.path) if is_folder)
    modes: dict[str, int | None] = dict.fromkeys(p for p in sorted(paths) if not p.endswith(".."))
    for path in modes:
        with suppress(OSError), folder_of(root, path) as (fd, name):
            mode = os.lstat(name, dir_fd=fd).st_mode
            modes[path] = stat.S_IMODE(mode) if stat.S_ISDIR(mode) else None
    return modes


def _put(root: Path, key: str, change: _Write) -> None:
    path, before, after, traits = change
    temporary = _temporary(key)
    with folder_of(root, path, create=after is not None) as (folder, name):
        try:
            if after:
                _create(folder, temporary, after, traits)
            found = read_at(folder, name, path)
            if after and isinstance(found, Obstacle) and found.files == frozenset():
                for each, _ in reversed(list(walk_at(folder, name, path))):
                    _remove_folder(root, each)
                found = read_at(folder, name, path)
            if found != before:
                raise _changed(path)
            if after is None:
                os.unlink(name, dir_fd=folder)
            elif before or not _link(folder, temporary, name, path):
                os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(OSError):
                os.unlink(temporary, dir_fd=folder)
        os.fsync(folder)


def _link(folder: int, temporary: str, name: str, path: str) -> bool:
    """Unlike a rename, a hard link cannot replace a file that appeared a moment ago."""
    try:
        os.link(temporary, name, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno == errno.EEXIST:
            raise _changed(path) from None
        return False
    return True


def _create(folder: int, name: str, content: Content, traits: _Traits) -> None:
    if content.link:
        os.symlink(content.data, os.fsencode(name), dir_fd=folder)
        return
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(fd, "wb") as file:
        file.write(content.data)
        file.flush()
        if traits:
            owner, group, attributes = traits
            for ids in ((-1, group), (owner, -1)):
                with suppress(OSError):
                    os.fchown(fd, *ids)
            if sys.platform == "linux":
                for attribute, value in attributes.items():
                    with suppress(OSError):
                        os.setxattr(fd, attribute, value)
        os.fchmod(fd, content.mode)
        os.fsync(fd)


def _traits(root: Path, path: str) -> _Traits:
    with suppress(OSError), folder_of(root, path) as (folder, name):
        fd = os.open(name, disk.READ, dir_fd=folder)
        try:
            status, attributes = os.fstat(fd), {}
            if sys.platform == "linux":
                with suppress(OSError):
                    # The kernel drops privileges from a file whose content changes; so do we.
                    names = set(os.listxattr(fd)) - {"security.capability"}
                    attributes = {each: os.getxattr(fd, each) for each in names}
            return status.st_uid, status.st_gid, attributes
        finally:
            os.close(fd)
    return None


def _remove_folder(root: Path, path: str) -> None:
    """If it is empty."""
    with suppress(OSError), folder_of(root, path) as (folder, name):
        os.rmdir(name, dir_fd=folder)


def _roll_back_all(store: Store) -> None:
    for key, row in store.query("SELECT id, plan FROM journal"):
        packed, folders = marshal.loads(row)
        writes = [_Write(p, _unpack(old), _unpack(new), traits) for p, old, new, traits in packed]
        _roll_back(store, key, writes, folders)


def _roll_back(
    store: Store, key: str, writes: Sequence[_Write], folders: dict[str, int | None]
) -> None:
    """Put back each file that is as the write left it. One that was changed since is the user's."""
    root = store.root
    for each in writes:
        with suppress(OSError), folder_of(root, each.path) as (folder, _):
            os.unlink(_temporary(key), dir_fd=folder)

    def put_back(removals: bool) -> None:
        for path, before, after, traits in writes:
            if (after is None) == removals and read_disk(root, path) == after:
                with suppress(ConflictError):
                    _put(root, key, _Write(path, after, before, traits))

    put_back(removals=False)
    for path, mode in reversed(folders.items()):
        if mode is None:
            _remove_folder(root, path)
    for path, mode in folders.items():
        if mode is not None:
            with suppress(OSError), folder_of(root, path) as (folder, name):
                os.mkdir(name, mode, dir_fd=folder)
    put_back(removals=True)
    with store.transaction() as db:
        db.execute("DELETE FROM journal WHERE id = ?", (key,))
    store.announce()


def _temporary(key: str) -> str:
    return f".shepherd-{key}.tmp"


def _pack(content: Content | None) -> tuple[bytes, int, bool] | None:
    return (content.data, content.mode, content.link) if content else None


def _unpack(packed: Any) -> Content | None:
    return Content(*packed) if packed else None


def _changed(path: str) -> ConflictError:
    return ConflictError(
        f"Conflict in {path}: it has unsaved changes or changed just now. Nothing was written. "
        "Save it and try again."
    )
