"""A workspace's store: one private folder with a database, locks and scratch space."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import re
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.errors import StoreError
from shepherd_ls.runtime.lock_wait import Wait
from shepherd_ls.runtime.reserve import Reserve, is_full

FORMAT = 2
_BUSY_SECONDS = 0.2
"""How long SQLite itself waits for another writer. Our other threads are held up meanwhile."""
_DATABASE_SECONDS = 60
_SUBJECTS = {
    "review": "the lock for accepting and discarding",
    "freeze": "the lock for taking a snapshot",
}


def store_home() -> Path:
    """The folder that holds every workspace's store."""
    if configured := os.environ.get("SHEPHERD_LS_HOME"):
        return Path(configured).expanduser().resolve()
    import platformdirs

    usual = platformdirs.user_state_path("shepherd-ls")
    # On macOS that is in "Application Support". Commands run inside the store there, and many a
    # script splits its working folder at the space. So it serves only those who have used it.
    if sys.platform == "darwin" and not any((*usual.glob("*/workspace"), *usual.glob("consent"))):
        usual = Path.home() / ".local/state/shepherd-ls"
    return usual.resolve()


def new_id(length: int = 12) -> str:
    return os.urandom(length // 2).hex()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def remove_tree(path: str | Path) -> None:
    """Delete a folder of ours, whatever modes and depth an agent left in it."""
    folders = [os.fspath(path)]
    try:
        for folder in folders:
            os.chmod(folder, 0o700)
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    else:
                        os.unlink(entry.path)
        for folder in reversed(folders):
            os.rmdir(folder)
    except OSError:
        if os.path.lexists(path):  # Deeper than PATH_MAX, which rm can handle.
            subprocess.run(["/bin/rm", "-rf", "--", path], capture_output=True, check=False)


class Lock:
    """A held file lock. The kernel drops it when its process dies, so none goes stale."""

    def __init__(self, fd: int) -> None:
        self._fd: int | None = fd

    def release(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            # A child between fork and exec shares the descriptor, so closing is not enough.
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.close(fd)

    def __enter__(self) -> Lock:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Store:
    """Shared by any number of threads and processes. Nothing is created until first use."""

    def __init__(self, root: Path, path: Path | None = None) -> None:
        self.root = root
        name = re.sub(r"[^A-Za-z0-9_-]", "_", root.name)[:32]
        self.path = path or store_home() / f"{name}-{digest(os.fsencode(root))[:12]}"
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._file = f"{self.path}/trace.db"
        self._inode = 0
        self._format = FORMAT
        self._scratch: tuple[Path, Lock] | None = None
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

    def put(self, data: bytes) -> str:
        """Keep a small value once, however many steps name it."""
        key = digest(data)
        with self.transaction() as db:
            db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (key, data))
        return key

    def get(self, key: str) -> bytes:
        rows = self.query("SELECT data FROM blobs WHERE digest = ?", (key,))
        if not rows:
            raise self.damaged(f"record {key} is missing")
        return bytes(rows[0][0])

    def lock(self, name: str, *, shared: bool = False) -> Lock:
        """Wait for the named lock."""
        with self.wait_for(name) as wait:
            while not (lock := self.try_lock(name, shared=shared)):
                wait.pause()
        return lock

    def wait_for(self, name: str) -> Wait:
        """What goes between two tries for something that the named lock's holder is to do."""
        run = name.replace("run-", "run ") if name.startswith("run-") else None
        subject = run or _SUBJECTS.get(name, "a lock of the store")
        return Wait(subject, [f"{self.path}/locks/{name}"])

    def try_lock(self, name: str, *, shared: bool = False) -> Lock | None:
        while True:
            with self._database():
                fd = self._open_lock(name)
            if not (lock := _try_flock(fd, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)):
                os.close(fd)
                return None
            if os.fstat(fd).st_nlink:  # Else its last holder deleted it, and it locks nothing.
                return lock
            lock.release()

    def is_locked(self, name: str) -> bool:
        """Whether a live process holds the named lock exclusively."""
        if probe := self.try_lock(name, shared=True):
            probe.release()
        return probe is None

    def busy(self) -> Lock:
        """Hold this while using layers or blobs that no step may name yet, or any more."""
        self._make_folders()
        return self.lock("busy", shared=True)

    def try_idle(self) -> Lock | None:
        """Keep everyone from becoming busy, unless someone is."""
        return self.try_lock("busy")

    def scratch(self) -> Path:
        """A new folder on the layers' file system. It is swept up if this process dies."""
        with self._database():
            if self._scratch is None:
                owner = new_id()
                self._scratch = (self.path / "work" / owner, self.lock(f"work-{owner}"))
                self.sweep()
            folder = self._scratch[0] / new_id(8)
        folder.mkdir(parents=True)
        return folder

    def sweep(self) -> None:
        """Delete the scratch folders of dead processes."""
        for folder in self.path.glob("work/*"):
            if lock := self.try_lock(f"work-{folder.name}"):
                with lock:
                    remove_tree(folder)
                    (self.path / "locks" / f"work-{folder.name}").unlink(missing_ok=True)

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

    def require_room(self) -> None:
        """Work that begins on a full disk would fail in some way that hides the cause."""
        if is_full(self.path):
            self.sweep()
            if is_full(self.path):
                raise self.full()

    def shrink(self) -> None:
        """Give the space of deleted rows back, unless another process is writing."""
        with self._database() as db:
            try:
                db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")
            except sqlite3.OperationalError as error:
                if not _is_busy(error):
                    raise

    def announce(self, *, routine: bool = False) -> None:
        """Wake whoever watches `signals/`. A live run's next step is `routine`, and no news."""
        for name in ("changed",) if routine else ("changed", "news"):
            with suppress(OSError), open(f"{self.path}/signals/{name}", "r+b", 0) as signal:
                signal.write(b".")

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
            if self._scratch:
                folder, lock = self._scratch
                self._scratch = None
                remove_tree(folder)
                (self.path / "locks" / f"work-{folder.name}").unlink(missing_ok=True)
                lock.release()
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

    def _open_lock(self, name: str) -> int:
        try:
            if not os.path.isdir(f"{self.path}/locks"):
                self._make_folders()
            return os.open(f"{self.path}/locks/{name}", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise self.unusable(error.strerror) from error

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
            if lock := _try_flock(guard, fcntl.LOCK_EX):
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


def _try_flock(fd: int, kind: int) -> Lock | None:
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    return Lock(fd)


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
