"""A store's folder and its SQLite database, under every fault that they can meet.

One connection serves all threads. It is opened on first use, and again if the file has been
replaced. SQLite waits for another writer only briefly, since our other threads are shut out
meanwhile; the longer wait is a `Wait`, which can name a suspended process. Every failure of SQLite
leaves here as a `StoreError` that says whether the store is full, damaged or otherwise unusable.
"""

from __future__ import annotations

import errno
import fcntl
import os
import sqlite3
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.errors import StoreError
from shepherd_ls.runtime.file_lock import try_flock
from shepherd_ls.runtime.lock_wait import Wait
from shepherd_ls.runtime.reserve import Reserve, is_full

FORMAT = 2
_BUSY_SECONDS = 0.2
_DATABASE_SECONDS = 60


class Database:
    def __init__(self, root: Path, path: Path) -> None:
        self.root = root
        self.path = path
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._file = f"{self.path}/trace.db"
        self._inode = 0
        self._format = FORMAT
        self._reserve = Reserve(self.path)

    @property
    def exists(self) -> bool:
        return os.path.exists(self._file)

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        tries = self._tries()
        while True:
            with self._database() as db:
                if (cursor := _unless_busy(db, sql, values)) is not None:
                    return cursor.fetchall()
            next(tries)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit durably on success. A nested use joins the outer one."""
        tries = self._tries()
        while True:
            with self._database() as db:
                if db.in_transaction:
                    yield db
                    return
                try:
                    if _unless_busy(db, "BEGIN IMMEDIATE"):
                        tries.close()
                        if self._format < FORMAT:
                            # Format 2 only adds to format 1. The stamp keeps an earlier release
                            # from misreading that, so it goes with the first write, atomically.
                            db.execute(f"PRAGMA user_version = {FORMAT}")
                        yield db
                        db.commit()
                        self._format = FORMAT
                        return
                finally:
                    db.rollback()
            next(tries)

    @property
    def collected(self) -> float:
        """When a collection last ended, or the store was made: either renews the reserve."""
        return self._reserve.renewed

    @contextmanager
    def reserve_freed(self) -> Iterator[int]:
        """For a collection. It gives the bytes that the reserve held."""
        size = self._reserve.free()
        try:
            yield size
        finally:
            self._reserve.renew()

    @contextmanager
    def reserve_lent(self) -> Iterator[None]:
        """For the small writes that lead out of a full disk: a discard, a stop, a run's end."""
        with self._reserve.lent() as is_lent:
            yield
            if is_lent:
                with suppress(StoreError):
                    self.shrink()

    def shrink(self) -> None:
        """Give the space of deleted rows back, unless another process is writing."""
        with self._database() as db:
            try:
                db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.OperationalError as error:
                if not _is_busy(error):
                    raise

    def full(self) -> StoreError:
        return StoreError(
            f"No space left on the disk that holds the store at {self.path}. Free some there, or "
            "`discard` the runs that you do not need and run `shepherd-ls gc`, or set "
            "SHEPHERD_LS_HOME to a folder on another disk."
        )

    def unusable(self, cause: object) -> StoreError:
        if is_full(self.path):
            return self.full()
        return StoreError(
            f"Cannot use the store at {self.path}: {cause}. "
            "Free some space (`shepherd-ls gc`) or set SHEPHERD_LS_HOME to another folder."
        )

    def damaged(self, cause: object) -> StoreError:
        return StoreError(
            f"The store at {self.path} is damaged ({cause}). Your files are not affected; "
            "move that folder away to start afresh."
        )

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                self._connection.close()
                self._connection = None
                self._reserve.refill()

    def _tries(self) -> Generator[None, None, None]:
        """Each `next` waits a moment for the process that keeps the database busy."""
        files = self._file, f"{self._file}-shm", f"{self.path}/signals/changed"
        with Wait("the store's database", files, _DATABASE_SECONDS) as wait:
            while True:
                wait.pause()
                yield

    def _is_replaced(self) -> bool:
        """An open database would go on working after its file was deleted, for us alone."""
        try:
            return os.stat(self._file).st_ino != self._inode
        except OSError:
            return True

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._mutex:
            try:
                if self._connection and not self._connection.in_transaction and self._is_replaced():
                    self.close()
                self._connection = self._connection or self._connect()
                yield self._connection
            except sqlite3.OperationalError as error:
                if "no such table" in str(error):
                    raise self.damaged(error) from error
                raise self.unusable(error) from error
            except sqlite3.DatabaseError as error:
                if type(error) is not sqlite3.DatabaseError:
                    raise  # A subclass means a mistake in our SQL, not damage.
                raise self.damaged(error) from error

    def _make_folders(self) -> None:
        """Also again, if someone has deleted one under a live process."""
        parts = [f"{self.path}/{name}" for name in ("layers", "locks", "signals", "work")]
        signals = [f"{self.path}/signals/{name}" for name in ("changed", "news")]
        if all(map(os.path.exists, (*parts, *signals))):
            return
        try:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self.path.mkdir(0o700, exist_ok=True)
            for part in parts:
                os.makedirs(part, exist_ok=True)
            for signal in signals:
                Path(signal).touch(0o600)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise self.full() from error
            raise StoreError(
                f"Cannot create the store at {self.path}: {error.strerror}. "
                "Set SHEPHERD_LS_HOME to a folder that you can write."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self._make_folders()
        tries = self._tries()
        while True:
            guard = os.open(self.path / "signals" / "changed", os.O_RDONLY)
            # SQLite does not wait when two processes switch a new file to WAL at once.
            if lock := try_flock(guard, fcntl.LOCK_EX):
                with lock, self._reserve.lent():
                    if db := self._try_connect():
                        return db
            else:
                os.close(guard)
            next(tries)

    def _try_connect(self) -> sqlite3.Connection | None:
        db = sqlite3.connect(
            self._file, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare(db)
            self._inode = os.stat(self._file).st_ino
        except BaseException as error:
            db.close()
            if _is_busy(error):
                return None
            if isinstance(error, OSError):
                raise self.unusable(error.strerror) from error
            raise
        return db

    def _prepare(self, db: sqlite3.Connection) -> None:
        (found,) = db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise StoreError(
                f"The store at {self.path} has format {found}, and this shepherd-ls reads "
                f"format {FORMAT}. Upgrade shepherd-ls."
            )
        self._format = found or FORMAT
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # On macOS, a plain flush stops at the drive's cache.
        if found == 0:
            schema = Path(__file__).with_name("schema.sql").read_text()
            (self.path / "workspace").write_bytes(os.fsencode(self.root))
            with suppress(OSError):  # By this the folder is known again after a move.
                (self.path / "inode").write_text(str(os.stat(self.root).st_ino))
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT}; COMMIT;")
            self._reserve.renew()


def _unless_busy(
    db: sqlite3.Connection, sql: str, values: Sequence[object] = ()
) -> sqlite3.Cursor | None:
    try:
        return db.execute(sql, values)
    except sqlite3.OperationalError as error:
        if _is_busy(error):
            return None
        raise


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
