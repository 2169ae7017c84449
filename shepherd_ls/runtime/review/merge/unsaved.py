"""Which files the live editors on a store hold unsaved."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shepherd_ls.runtime.store import Lock, Store, new_id


class _Report(NamedTuple):
    name: str
    lock: Lock
    paths: list[str]


_reports: dict[Path, _Report] = {}
_mutex = threading.Lock()


def report_open(store: Store, documents: Mapping[str, bool]) -> None:
    """Say which of this process's open paths are unsaved, until it says otherwise or dies.

    Nothing is recorded while the store does not exist: report again when the first run appears.
    """
    paths = sorted(path for path, is_unsaved in documents.items() if is_unsaved)
    folder = store.path / "editors"
    with _mutex:
        old = _reports.get(store.path)
        if paths == (old.paths if old else []):
            return
        if paths and store.exists:
            # Each report has a name of its own, so a reader never sees half of one.
            name = new_id()
            lock = store.lock(f"editor-{name}")
            try:
                folder.mkdir(exist_ok=True)
                draft = store.scratch() / name
                draft.write_text(json.dumps(paths))
                draft.rename(folder / name)
                draft.parent.rmdir()
            except OSError as error:
                lock.release()
                raise store.damaged(error.strerror) from error
            _reports[store.path] = _Report(name, lock, paths)
        else:
            _reports.pop(store.path, None)
        if old:
            _remove(store, old.name)
            old.lock.release()


def unsaved(store: Store) -> set[str]:
    paths: set[str] = set()
    folder = store.path / "editors"
    while True:
        try:
            for name in os.listdir(folder) if folder.is_dir() else ():
                if store.is_locked(f"editor-{name}"):
                    paths.update(json.loads((folder / name).read_text()))
                elif not _remove(store, name):
                    break
            else:
                return paths
        except FileNotFoundError:
            continue  # A newer report took its place while we read.


def _remove(store: Store, name: str) -> bool:
    """False if the report was already gone."""
    (store.path / "locks" / f"editor-{name}").unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        (store.path / "editors" / name).unlink()
        return True
    return False
