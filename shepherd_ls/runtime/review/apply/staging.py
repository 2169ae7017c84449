"""Replacing one of the user's files without following a link or losing a newer version.

New bytes are first *staged*: written whole, under a temporary name, in the nearest folder that
exists on the way to their path. Putting a staged file in place is then a rename, which needs no
room on the disk. It is made only if the path still holds what the write expects.
"""

from __future__ import annotations

import errno
import os
import re
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import child, parents
from shepherd_ls.runtime.review.hunks.content import Content
from shepherd_ls.runtime.review.merge.files import NotAFolder, Obstacle, folder_of, read_at, walk_at

FEW = 64
"""Up to this many files are simply handled one by one."""


class Traits(NamedTuple):
    """What a file keeps when it is replaced."""

    owner: int
    group: int
    attributes: dict[str, bytes]


class Write(NamedTuple):
    path: str
    before: Content | None
    after: Content | None
    traits: Traits | None


class Unexpected(Exception):
    """The path does not hold what the write was planned for."""

    def __init__(self, path: str) -> None:
        self.path = path


def stage(root: Path, write: Write, name: str) -> str | None:
    """Store the write's new content under `name`. Gives its path; None for a removal."""
    if write.after is None:
        return None
    for folder in reversed(list(parents(write.path))):
        with suppress(FileNotFoundError, NotAFolder), folder_of(root, f"{folder}/{name}") as at:
            _create(*at, write.after, write.traits)
            return f"{folder}/{name}"
    with folder_of(root, name) as at:
        _create(*at, write.after, write.traits)
    return name


def put(root: Path, write: Write, staged: str | None) -> None:
    """Make the write: move the staged file into place, or remove the path."""
    path = write.path
    if staged and os.path.dirname(staged) != os.path.dirname(path):
        for each in parents(path):
            make_folder(root, each)
    with folder_of(root, path) as (folder, name):
        found = read_at(folder, name, path)
        if staged and isinstance(found, Obstacle) and found.files == frozenset():
            for each, _ in reversed(list(walk_at(folder, name, path))):
                remove_if_empty(root, each)
            found = read_at(folder, name, path)
        if found != write.before:
            raise Unexpected(path)
        if staged is None:
            os.unlink(name, dir_fd=folder)
            return
        with folder_of(root, staged) as (source, temporary):
            if write.before is None and _link(source, temporary, folder, name, path):
                os.unlink(temporary, dir_fd=source)
            else:
                os.rename(temporary, name, src_dir_fd=source, dst_dir_fd=folder)


def flush(root: Path, paths: Sequence[str]) -> None:
    """Make files and folders durable. Each flush waits for the disk, so many are made as one."""
    few = len(paths) <= FEW
    for path in paths if few else ():
        with suppress(FileNotFoundError, NotAFolder), folder_of(root, path or ".") as (at, name):
            if not stat.S_ISLNK(os.lstat(name, dir_fd=at).st_mode):
                fd = os.open(name, disk.READ, dir_fd=at)
                try:
                    os.fsync(fd)
                finally:
                    os.close(fd)
    siblings = (re.match(r"(\.\./)+[^/]+", path) for path in paths)
    finish = disk.empty_drive_cache if few else disk.flush_file_system
    for top in {".", *(found[0] for found in siblings if found)}:
        with suppress(FileNotFoundError):
            finish(os.path.normpath(root / top))


def remove_staged(root: Path, folders: Iterable[str], prefix: str) -> None:
    for folder in folders:
        with suppress(OSError), folder_of(root, child(folder, ".")) as (fd, _):
            for name in os.listdir(fd):
                if name.startswith(prefix):
                    os.unlink(name, dir_fd=fd)


def make_folder(root: Path, path: str, mode: int = 0o777) -> None:
    if not path.endswith(".."):
        with suppress(FileExistsError), folder_of(root, path) as (folder, name):
            os.mkdir(name, mode, dir_fd=folder)


def remove_if_empty(root: Path, path: str) -> None:
    with suppress(OSError), folder_of(root, path) as (folder, name):
        os.rmdir(name, dir_fd=folder)


def folder_modes(root: Path, writes: Sequence[Write]) -> dict[str, int | None]:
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


def traits_of(root: Path, path: str) -> Traits | None:
    with suppress(OSError), folder_of(root, path) as (folder, name):
        fd = os.open(name, disk.READ, dir_fd=folder)
        try:
            status, attributes = os.fstat(fd), dict[str, bytes]()
            if sys.platform == "linux":
                with suppress(OSError):
                    # The kernel drops privileges from a file whose content changes; so do we.
                    names = set(os.listxattr(fd)) - {"security.capability"}
                    attributes = {each: os.getxattr(fd, each) for each in names}
            return Traits(status.st_uid, status.st_gid, attributes)
        finally:
            os.close(fd)
    return None


def _link(source: int, temporary: str, folder: int, name: str, path: str) -> bool:
    """Unlike a rename, a hard link cannot replace a file that appeared a moment ago."""
    try:
        os.link(temporary, name, src_dir_fd=source, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno == errno.EEXIST:
            raise Unexpected(path) from None
        return False
    return True


def _create(folder: int, name: str, content: Content, traits: Traits | None) -> None:
    if content.link:
        os.symlink(content.data, os.fsencode(name), dir_fd=folder)
        return
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with open(fd, "wb") as file:
        file.write(content.data)
        file.flush()
        if traits:
            for ids in ((-1, traits.group), (traits.owner, -1)):
                with suppress(OSError):
                    os.fchown(fd, *ids)
            if sys.platform == "linux":
                for attribute, value in traits.attributes.items():
                    with suppress(OSError):
                        os.setxattr(fd, attribute, value)
        os.fchmod(fd, content.mode)
