"""A stand-in for one of the user's caches, where nothing can be mounted.

A farm has the cache's folders. What its tool never changes in place, and any large file, is a link
to the user's own, which the jail may read and cannot write. The rest is copied. So a run can add,
replace and delete as it likes, and the user's cache never changes.

A farm stays in its work folder, and the next run repairs it: it drops what the last one wrote, and
adds what the user has gained. Adding or removing a name changes a folder's stamp, so that takes a
look at each folder and each copy, and at no link. No process of the jail runs meanwhile, and the
walk goes from the top, so it follows no link that a run made.
"""

from __future__ import annotations

import marshal
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from shepherd_ls.runtime.jail.toolchains.row import Cache
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import child
from shepherd_ls.runtime.store import remove_tree

LARGEST_COPY = 8 << 20

_Stamps = tuple[disk.Stamp, disk.Stamp]
"""Of the user's file or folder, and of ours."""
_Known = tuple[_Stamps, list[str], dict[str, _Stamps]]
"""A folder as it was left: its stamps, its folders and its copies."""


class LinkFarm:
    def __init__(self, path: str, source: str | None, cache: Cache) -> None:
        """With no `source` it is empty."""
        self.path = path
        self._source = source or f"{path}.absent"
        self._linked = re.compile(cache.linked, re.DOTALL)
        self._linked_files = re.compile(cache.linked_files, re.DOTALL)
        self._started = 0

    def repair(self) -> dict[str, disk.Stamp]:
        """Returns the stamp of each of its folders, by full path."""
        try:
            return self._repair()
        except OSError:  # Whatever a run left that we cannot undo, a new farm is rid of.
            remove_tree(self.path)
            return self._repair()

    def _repair(self) -> dict[str, disk.Stamp]:
        self._started = time.time_ns()
        index = Path(f"{self.path}.index")
        terms = self._source, self._linked.pattern, self._linked_files.pattern
        before: dict[str, _Known] = {}
        with suppress(OSError, EOFError, ValueError, TypeError, KeyError):
            before = marshal.loads(index.read_bytes())[terms]
        os.makedirs(self.path, exist_ok=True)
        now: dict[str, _Known] = {}
        folders = [""]
        for folder in folders:
            known = before.get(folder)
            now[folder] = (
                known if known and self._is_whole(folder, known) else self._fill(folder, known)
            )
            folders += (child(folder, name) for name in now[folder][1])
        if now != before:  # An old index is never wrong, since a change alters a stamp.
            index.write_bytes(marshal.dumps({terms: now}))
        return {f"{self.path}/{folder}": known[0][1] for folder, known in now.items()}

    def _stamps(self, path: str) -> _Stamps:
        return _stamp(f"{self._source}/{path}"), _stamp(f"{self.path}/{path}")

    def _is_whole(self, folder: str, known: _Known) -> bool:
        return self._stamps(folder) == known[0] and all(
            self._stamps(child(folder, name)) == stamps for name, stamps in known[2].items()
        )

    def _fill(self, folder: str, known: _Known | None) -> _Known:
        source, ours = f"{self._source}/{folder}", f"{self.path}/{folder}"
        seen, our_stamp = self._stamps(folder)
        untouched = known is not None and known[0][1] == our_stamp
        if not untouched:
            os.chmod(ours, 0o755)
        present = _entries(ours)
        folders, copies = list[str](), dict[str, _Stamps]()
        for name, entry in _entries(source).items():
            path, old = child(folder, name), present.pop(name, None)
            if link := self._link_for(path, entry):
                plain = untouched and not entry.is_symlink() and not (known and name in known[2])
                if not (old and old.is_symlink() and (plain or os.readlink(old) == link)):
                    _remove(old)
                    os.symlink(link, f"{ours}/{name}")
            elif entry.is_dir():
                if not (old and old.is_dir(follow_symlinks=False)):
                    _remove(old)
                    os.mkdir(f"{ours}/{name}")
                folders.append(name)
            elif known and (stamps := self._stamps(path)) == known[2].get(name):
                copies[name] = stamps
            else:
                _remove(old)
                with suppress(FileNotFoundError, PermissionError):  # Gone, special, or shut.
                    copies[name] = self._copy(path)
        for old in present.values():
            _remove(old)
        return (self._trusted(seen), _stamp(ours)), folders, copies

    def _link_for(self, path: str, entry: os.DirEntry[str]) -> str | None:
        with suppress(OSError):
            if entry.is_symlink():
                link = os.readlink(entry)
                inner = link.removeprefix(f"{self._source}/")
                return link if inner == link else f"{self.path}/{inner}"
            if self._linked.fullmatch(path) or (
                entry.is_file()
                and (self._linked_files.fullmatch(path) or entry.stat().st_size > LARGEST_COPY)
            ):
                return f"{self._source}/{path}"
        return None

    def _copy(self, path: str) -> _Stamps:
        seen = _stamp(source := f"{self._source}/{path}")
        disk.copy_file(source, f"{self.path}/{path}")
        return self._trusted(seen), _stamp(f"{self.path}/{path}")

    def _trusted(self, seen: disk.Stamp) -> disk.Stamp:
        return disk.trusted(seen, self._started) if seen else seen


def has_same_names(folders: dict[str, disk.Stamp]) -> bool:
    """Whether no name has come or gone in a farm since the repair that gave these stamps."""
    return all(_stamp(path) == stamp for path, stamp in folders.items())


def _stamp(path: str) -> disk.Stamp:
    try:
        return disk.stamp(os.lstat(path))
    except OSError:
        return ()


def _entries(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return {}


def _remove(entry: os.DirEntry[str] | None) -> None:
    if entry:
        (remove_tree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
