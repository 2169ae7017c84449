"""Landlock: file rights that a process and all its children can only lose."""

from __future__ import annotations

import os
import stat
import struct
from collections.abc import Iterable

from shepherd_ls.runtime.jail.launcher.linux import syscall

_CREATE, _ADD_RULE, _RESTRICT = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_SINCE = {_REFER: 2, _TRUNCATE: 3, _IOCTL_DEV: 5, _RESOLVE_UNIX: 9}
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_SCOPES = 0b11  # Abstract Unix sockets and signals, from ABI 6.


def abi() -> int:
    """The kernel's Landlock version; 0 if it has none."""
    try:
        return syscall("landlock", _CREATE, None, 0, 1)
    except OSError:
        return 0


def restrict(version: int, readable: Iterable[str], writable: Iterable[str]) -> None:
    handled = (1 << 13) - 1 + sum(right for right, since in _SINCE.items() if version >= since)
    attributes = struct.pack("QQQ", handled, 0, _SCOPES if version >= 6 else 0)
    ruleset = syscall("landlock_create_ruleset", _CREATE, attributes, len(attributes), 0)
    for paths, rights in ((readable, _READ), (writable, handled & ~(_MAKE_CHAR | _MAKE_BLOCK))):
        for path in paths:
            fd = os.open(path, os.O_PATH)
            fitting = rights if stat.S_ISDIR(os.fstat(fd).st_mode) else rights & _OF_FILES
            syscall("landlock_add_rule", _ADD_RULE, ruleset, 1, struct.pack("=Qi", fitting, fd), 0)
            os.close(fd)
    syscall("landlock_restrict_self", _RESTRICT, ruleset, 0)
    os.close(ruleset)
