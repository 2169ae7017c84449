"""A workspace's store: one private folder with a database, locks and scratch space."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from shepherd_ls.runtime.database import FORMAT as FORMAT
from shepherd_ls.runtime.database import Database
from shepherd_ls.runtime.file_lock import Lock as Lock
from shepherd_ls.runtime.file_lock import try_flock
from shepherd_ls.runtime.lock_wait import Wait
from shepherd_ls.runtime.reserve import is_full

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
    if sys.platform == "darwin" and " " in str(usual) and not any(usual.glob("*/workspace")):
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
            import subprocess

            subprocess.run(["/bin/rm", "-rf", "--", path], capture_output=True, check=False)


class Store(Database):
    """Shared by any number of threads and processes. Nothing is created until first use."""

    def __init__(self, root: Path, path: Path | None = None) -> None:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", root.name)[:32]
        super().__init__(root, path or store_home() / f"{name}-{digest(os.fsencode(root))[:12]}")
        self._scratch: tuple[Path, Lock] | None = None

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
            if not (lock := try_flock(fd, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)):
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

    def require_room(self) -> None:
        """Work that begins on a full disk would fail in some way that hides the cause."""
        if is_full(self.path):
            self.sweep()
            if is_full(self.path):
                raise self.full()

    def announce(self, *, routine: bool = False) -> None:
        """Wake whoever watches `signals/`. A live run's next step is `routine`, and no news."""
        for name in ("changed",) if routine else ("changed", "news"):
            with suppress(OSError), open(f"{self.path}/signals/{name}", "r+b", 0) as signal:
                signal.write(b".")

    def close(self) -> None:
        with self._mutex:
            if self._scratch:
                folder, lock = self._scratch
                self._scratch = None
                remove_tree(folder)
                (self.path / "locks" / f"work-{folder.name}").unlink(missing_ok=True)
                lock.release()
            super().close()

    def _open_lock(self, name: str) -> int:
        try:
            if not os.path.isdir(f"{self.path}/locks"):
                self._make_folders()
            return os.open(f"{self.path}/locks/{name}", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise self.unusable(error.strerror) from error
