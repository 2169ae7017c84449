"""How much memory this machine has."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_bytes() -> int:
    """In a container that was given less, its share."""
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError), open(path, "rb") as file:
            size = min(size, int(file.read()))
    return size
