"""Landlock: file rights that a process and all its children can only lose."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterable

from shepherd_ls.runtime.jail.launcher.kernel.linux import O_PATH, syscall

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
JUDGES_MOVES = 2
"""Before this version, no file can be renamed or linked into another folder."""
JUDGES_TRUNCATION = 3
JUDGES_SOCKETS = 9
_SINCE = {
    _REFER: JUDGES_MOVES,
    _TRUNCATE: JUDGES_TRUNCATION,
    _IOCTL_DEV: 5,
    _RESOLVE_UNIX: JUDGES_SOCKETS,
}
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_REMOVE_FILE, _MAKE_FILE = 1 << 5, 1 << 8
_UNLISTED = _READ_FILE | _WRITE_FILE | _TRUNCATE | _REMOVE_FILE | _MAKE_FILE
_SCOPES = 0b11
SCOPED = 6
"""The version from which abstract Unix sockets and signals stay inside."""


def abi() -> int:
    """The kernel's Landlock version; 0 if it has none. Tests cap it to stand for older kernels."""
    try:
        version = syscall("landlock", _CREATE, None, 0, 1)
    except OSError:
        return 0
    cap = os.environ.get("SHEPHERD_LS_LANDLOCK_ABI", "")
    return min(version, int(cap)) if cap.isdecimal() else version


def restrict(
    version: int,
    readable: Iterable[str],
    writable: Iterable[str],
    shared: Iterable[str] = (),
    listable: Iterable[str] = (),
) -> None:
    """In a `shared` folder, plain files can be made and used, but not listed."""
    handled = (1 << 13) - 1 + sum(right for right, since in _SINCE.items() if version >= since)
    attributes = struct.pack("QQQ", handled, 0, _SCOPES if version >= SCOPED else 0)
    ruleset = syscall("landlock_create_ruleset", _CREATE, attributes, len(attributes), 0)
    everything = handled & ~(_MAKE_CHAR | _MAKE_BLOCK)
    grants = (readable, _READ), (writable, everything), (shared, _UNLISTED), (listable, _READ_DIR)
    for paths, rights in grants:
        for path in paths:
            try:
                fd = os.open(path, O_PATH)
            except (FileNotFoundError, PermissionError):
                continue  # What we cannot reach needs no rule.
            fitting = rights if stat.S_ISDIR(os.fstat(fd).st_mode) else rights & _OF_FILES
            rule = struct.pack("=Qi", fitting & handled, fd)
            syscall("landlock_add_rule", _ADD_RULE, ruleset, 1, rule, 0)
            os.close(fd)
    syscall("landlock_restrict_self", _RESTRICT, ruleset, 0)
    os.close(ruleset)
