"""The user's consent to a project's own files: wider grants, looser settings and host code.

Consent is given to content. A file that changes afterwards has none until it is given again.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from shepherd_ls.runtime.errors import StoreError, UsageError
from shepherd_ls.runtime.plainfile import read_plain
from shepherd_ls.runtime.store import digest, new_id, store_home

FOLDER = ".shepherd"
CURE = "Read it, then run `shepherd-ls trust`."


def covered(root: Path) -> dict[str, bytes]:
    """The files that consent is about, by workspace-relative path."""
    found, seen = {}, set()
    for folder, folders, names in os.walk(root / FOLDER, followlinks=True):
        real = os.path.realpath(folder)
        linked = real != os.path.realpath(Path(folder).parent) + os.sep + Path(folder).name
        if real in seen or (linked and Path(folder) != root / FOLDER):
            folders.clear()  # A link may lead to a whole disk, or in a circle.
        seen.add(real)
        for path in (Path(folder, name) for name in names if name.endswith((".py", ".toml"))):
            if (data := read_plain(path)) is not None:
                found[path.relative_to(root).as_posix()] = data
    return dict(sorted(found.items()))


def grant(root: Path, files: Mapping[str, bytes] | None = None) -> list[str]:
    """Consent to `files`, by default to the covered ones as they are now. Gives their paths."""
    files = covered(root) if files is None else files
    record = _writable_record(root)
    content = {"workspace": str(root), "files": {path: _hash(data) for path, data in files.items()}}
    draft = record.with_suffix(f".{new_id()}")
    try:
        draft.write_text(json.dumps(content, indent=2))
        draft.replace(record)
    except OSError as error:
        raise _unwritable(record, error) from error
    return list(files)


def allow_host(root: Path, host: str) -> None:
    """Let every run in this workspace reach a host. The project's own files stay as they are."""
    path = _hosts(_writable_record(root))
    try:
        if host not in allowed_hosts(root):
            with path.open("a") as file:
                file.write(f"\n{host}")
    except OSError as error:
        raise _unwritable(path, error) from error


def allowed_hosts(root: Path) -> tuple[str, ...]:
    record = _record(root)
    data = read_plain(_hosts(record)) if record else None
    return tuple((data or b"").decode(errors="replace").split())


def revoke(root: Path) -> bool:
    """Withdraw all consent to this workspace, its hosts too. Says whether there was any."""
    record = _record(root)
    if record is None or not (record.exists() or _hosts(record).exists()):
        return False
    try:
        record.unlink(missing_ok=True)
        _hosts(record).unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(record, error) from error
    return True


def is_revoked(root: Path) -> bool:
    """Whether the workspace has no consent at all."""
    record = _record(root)
    return record is None or not record.exists()


def is_trusted(root: Path, path: Path | str, data: bytes) -> bool:
    """Whether the user consented to these bytes at this path. Use those bytes; do not reread."""
    record = _record(root)
    name = Path(os.path.relpath(root / path, root)).as_posix()
    try:
        return record is not None and json.loads(record.read_bytes())["files"][name] == _hash(data)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _record(root: Path) -> Path | None:
    real, home = os.path.realpath(root), store_home()
    within = f"{real.rstrip('/')}/"
    if f"{home}/".startswith(within):  # There a project could ship its own consent.
        import platformdirs

        home = platformdirs.user_state_path("shepherd-ls").resolve()
    if f"{home}/".startswith(within):
        return None
    return home / f"consent/{digest(os.fsencode(real))}.json"


def _writable_record(root: Path) -> Path:
    if (record := _record(root)) is None:
        raise UsageError(
            f"Consent cannot be kept inside the workspace {root}. "
            "Set SHEPHERD_LS_HOME to a folder outside it."
        )
    try:
        record.parent.parent.mkdir(0o700, parents=True, exist_ok=True)
        record.parent.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise _unwritable(record, error) from error
    return record


def _hosts(record: Path) -> Path:
    return record.with_suffix(".hosts")


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _unwritable(record: Path, error: OSError) -> StoreError:
    return StoreError(
        f"Cannot write {record}: {error.strerror}. "
        "Set SHEPHERD_LS_HOME to a folder that you can write."
    )
