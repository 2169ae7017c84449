"""Writing to the workspace, all or nothing.

A row holds every file's bytes before and after. It is stored first, and deleted in the same
transaction that records the step. So a row without a live writer is a write to roll back.

Every new file is staged before any old one is touched. A full disk therefore stops a write while
there is nothing to take back, and a later rollback has the room that the old files had.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from shepherd_ls.runtime.errors import StoreError, Suspended, UsageError
from shepherd_ls.runtime.layers.ignore import is_git
from shepherd_ls.runtime.lock_wait import warn_once
from shepherd_ls.runtime.review.apply import notices, staging
from shepherd_ls.runtime.review.apply.messages import listed
from shepherd_ls.runtime.review.apply.refusals import Conflict, Unwritable
from shepherd_ls.runtime.review.apply.staging import Traits, Unexpected, Write
from shepherd_ls.runtime.review.hunks.content import Content, FileEdit
from shepherd_ls.runtime.review.merge.files import read_disk
from shepherd_ls.runtime.store import Store, new_id

R = TypeVar("R")

_LOCK = "review"


class Rollback(NamedTuple):
    restored: list[str]
    stuck: dict[str, str]
    """The files that could not be put back, each with the reason."""

    def describe(self) -> str:
        words = [f"Rolled back {listed(self.restored)}."] if self.restored else []
        if self.stuck:
            words.append(
                f"Could not roll back {listed(list(self.stuck))}, which the write had changed: "
                f"{next(iter(self.stuck.values()))}. The next command tries again."
            )
        return " ".join(words)

    def refusal(self, cause: str, cure: str) -> tuple[str, str, str]:
        outcome = "" if self.stuck else "Nothing was changed."
        return f"{cause} {self.describe()}".strip(), cure, outcome


@contextmanager
def exclusive(store: Store) -> Iterator[None]:
    """One decision at a time, in any process, on a workspace that no dead one left half written."""
    with store.lock(_LOCK):
        if stuck := _roll_back_all(store):
            raise UsageError(
                f"An interrupted accept or undo still has to be rolled back in "
                f"{listed(list(stuck))}: {next(iter(stuck.values()))}. Mend that and try again."
            )
        yield


def recover(store: Store) -> None:
    """Roll back an accept or an undo whose process died, and leave a notice that says so."""
    if store.exists and store.query("SELECT 1 FROM journal LIMIT 1"):
        try:
            with store.lock(_LOCK):
                _roll_back_all(store)
        except Suspended as cause:  # Reading can go on. A decision would need the lock itself.
            warn_once(f"An accept or an undo is half done. {cause}")


def write(
    store: Store, edits: Sequence[FileEdit], prune: Sequence[str], record: Callable[[], R]
) -> R:
    """Make the edits, remove those of `prune` that are empty, and `record`. Hold `exclusive`."""
    root, key = store.root, new_id()
    writes = _writes(root, edits)
    folders = staging.folder_modes(root, writes)
    if writes:
        _store_row(store, key, _pack(writes, folders))
    begun: dict[int, Write] = {}
    staged: list[str | None] = []

    def put(index: int) -> None:
        each = begun[index] = writes[index]
        try:
            with _naming(each.path):
                staging.put(root, each, staged[index])
        except Unexpected:
            del begun[index]  # It holds someone else's bytes, even if they equal ours.
            raise

    try:
        for index, each in enumerate(writes):
            with _naming(each.path):
                staged.append(staging.stage(root, each, f"{_prefix(key)}-{index}.tmp"))
        staging.flush(root, [path for path in staged if path])
        # Removals come first: they make room where a file and a folder trade places.
        _together(put, [index for index, path in enumerate(staged) if not path])
        for folder in prune:
            staging.remove_if_empty(root, folder)
        _together(put, [index for index, path in enumerate(staged) if path])
        staging.flush(root, ["", *folders] if writes else [])
        with store.transaction() as db:
            recorded = record()
            db.execute("DELETE FROM journal WHERE id = ?", (key,))
    except BaseException as error:
        if not writes or _is_recorded(store, key):
            raise
        rollback = _roll_back(store, key, [begun[index] for index in sorted(begun)], folders)
        if isinstance(error, Unexpected):
            raise _changed(error.path, rollback) from None
        if isinstance(error, OSError):
            cause = f"Cannot write {error.filename or 'to the workspace'}: {error.strerror}."
            raise Unwritable(*rollback.refusal(cause, "Mend that and try again.")) from error
        _leave_notice(store, key, rollback)
        raise
    store.announce()  # The step's own signal came before its transaction was visible.
    return recorded


def _store_row(store: Store, key: str, row: bytes) -> None:
    """As a value, SQLite would hold the row twice more, and it is as large as all the files."""
    with store.transaction() as db:
        made = db.execute("INSERT INTO journal VALUES (?, zeroblob(?))", (key, len(row)))
        with db.blobopen("journal", "plan", made.lastrowid or 0) as blob:
            blob.write(row)


def _writes(root: Path, edits: Sequence[FileEdit]) -> list[Write]:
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
                raise _changed(edit.source, Rollback([], {}))
            # Only the mode changes, which does not disturb an editor's unsaved text.
            before, after = found, Content(found.data, after.mode, found.link)
        traits = staging.traits_of(root, edit.source) if before and not before.link else None
        if edit.old_path:
            writes.append(Write(edit.old_path, before, None, traits))
            writes.append(Write(edit.path, None, after, traits))
        elif before != after:
            writes.append(Write(edit.path, before, after, traits))
    return writes


def _changed(path: str, rollback: Rollback) -> Conflict:
    cause = f"Conflict in {path}: it has unsaved changes or changed just now."
    return Conflict(*rollback.refusal(cause, "Save it and try again."))


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """The user is to read the name of their file, not that of a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error


def _together(put: Callable[[int], None], indexes: Sequence[int]) -> None:
    """Replacing a file can wait for the disk to free the old one, and such waits overlap."""
    if len(indexes) <= staging.FEW:
        for index in indexes:
            put(index)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, indexes))


def _is_recorded(store: Store, key: str) -> bool:
    """An interrupt can come just after the commit."""
    with suppress(StoreError):
        return not store.query("SELECT 1 FROM journal WHERE id = ?", (key,))
    return False


def _roll_back_all(store: Store) -> dict[str, str]:
    """Gives the files that could not be put back, with the reasons."""
    stuck: dict[str, str] = {}
    for key, row in store.query("SELECT id, plan FROM journal"):
        rollback = _roll_back(store, key, *_unpack(row))
        _leave_notice(store, key, rollback)
        stuck |= rollback.stuck
    return stuck


def _leave_notice(store: Store, key: str, rollback: Rollback) -> None:
    if words := rollback.describe():
        notices.leave(store, key, f"An accept or an undo was interrupted. {words}")


def _roll_back(
    store: Store, key: str, writes: Sequence[Write], folders: dict[str, int | None]
) -> Rollback:
    """Put back each file that is as the write left it. One that was changed since is the user's."""
    root, rollback, places = store.root, Rollback([], {}), ["", *folders]

    def put_back(removals: bool) -> None:
        for index, (path, before, after, traits) in enumerate(writes):
            if (after is None) == removals and read_disk(root, path) == after:
                back = Write(path, after, before, traits)
                try:
                    staged = staging.stage(root, back, f"{_prefix(key)}-{index}.tmp")
                    staging.flush(root, [staged] if staged else [])
                    staging.put(root, back, staged)
                    rollback.restored.append(path)
                except Unexpected:
                    continue
                except OSError as error:
                    rollback.stuck[path] = error.strerror or str(error)

    staging.remove_staged(root, places, _prefix(key))
    put_back(removals=False)
    for path, mode in reversed(folders.items()):
        if mode is None:
            staging.remove_if_empty(root, path)
    for path, mode in folders.items():
        if mode is not None:
            with suppress(OSError):
                staging.make_folder(root, path, mode)
    put_back(removals=True)
    staging.remove_staged(root, places, _prefix(key))
    if not rollback.stuck:
        with suppress(OSError, StoreError):  # The row then stays, and finds nothing to put back.
            staging.flush(root, places)
            with store.reserve_lent(), store.transaction() as db:
                db.execute("DELETE FROM journal WHERE id = ?", (key,))
            store.announce()
    return rollback


def _prefix(key: str) -> str:
    return f".shepherd-{key}"


def _pack(writes: Sequence[Write], folders: dict[str, int | None]) -> bytes:
    def plain(content: Content | None) -> tuple[bytes, int, bool] | None:
        return (content.data, content.mode, content.link) if content else None

    rows = [(w.path, plain(w.before), plain(w.after), w.traits and tuple(w.traits)) for w in writes]
    return marshal.dumps((rows, folders), 4)


def _unpack(row: bytes) -> tuple[list[Write], dict[str, int | None]]:
    def content(plain: Any) -> Content | None:
        return Content(*plain) if plain else None

    rows, folders = marshal.loads(row)
    return [Write(p, content(a), content(b), t and Traits(*t)) for p, a, b, t in rows], folders
