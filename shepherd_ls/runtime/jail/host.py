"""What kind of Linux host this is, as far as that decides whether a backend can work.

Nothing here chooses a backend: only the probe does. These facts explain why one failed.
"""

from __future__ import annotations

import errno
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from shepherd_ls.runtime.jail.launcher.kernel import linux, seccomp
from shepherd_ls.runtime.jail.launcher.rights import holds

_ALWAYS_EMPTY = ("/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd", "/proc/xen")
"""A mount on one of these hides nothing, and the kernel does not mind it."""
_NO_NEW_PRIVILEGES = 38
_SETTINGS = (
    "kernel.apparmor_restrict_unprivileged_userns",
    "kernel.unprivileged_userns_clone",
    "kernel.yama.ptrace_scope",
    "user.max_user_namespaces",
)


@dataclass(frozen=True)
class Host:
    release: str
    container: Literal["docker", "podman", "other"] | None = None
    settings: dict[str, int] = field(default_factory=dict)
    """Those of the kernel that matter, where it has them."""
    label: str = ""
    """This process's AppArmor profile or SELinux context."""
    mounts: dict[str, str] = field(default_factory=dict)
    """The kind of file system at each mount point."""
    filters_namespaces: bool = False
    """Whether a seccomp profile refuses `unshare`."""
    is_listened_to: bool = False
    """Whether another program holds the one seccomp listener that a process can have."""
    interpreter: str = os.path.realpath(sys.executable)

    @staticmethod
    def here() -> Host:
        def text(path: str) -> str:
            try:
                return os.fsdecode(Path(path).read_bytes()).strip("\0\n")
            except OSError:
                return ""

        values = {name: text(f"/proc/sys/{name.replace('.', '/')}") for name in _SETTINGS}
        with ThreadPoolExecutor(1) as thread:  # A filter binds only the thread that loads it.
            is_listened_to = thread.submit(_is_listened_to).result()
        return Host(
            os.uname().release,
            _container(),
            {name: int(value) for name, value in values.items() if value.isdecimal()},
            text("/proc/self/attr/apparmor/current") or text("/proc/self/attr/current"),
            parse_mounts(text("/proc/self/mounts")),
            _filters_namespaces(),
            is_listened_to,
        )

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.release)[:2]))

    @property
    def wsl(self) -> Literal[1, 2] | None:
        if self.release.endswith("-Microsoft"):
            return 1
        return 2 if "-microsoft-" in self.release else None

    @property
    def masks_proc(self) -> bool:
        """Then the kernel lets no namespace mount a /proc of its own, which would show it all."""
        return any(path.startswith("/proc/") and path not in _ALWAYS_EMPTY for path in self.mounts)

    @property
    def description(self) -> str:
        names = {"docker": "in Docker", "podman": "in Podman", "other": "in a container", None: ""}
        parts = f"Linux {self.release}", self.wsl and f"WSL {self.wsl}", names[self.container]
        return ", ".join(part for part in parts if part)

    def file_system(self, path: str) -> str:
        return self.mounts.get(max((m for m in self.mounts if holds(m, path)), default=""), "")


def parse_mounts(table: str) -> dict[str, str]:
    rows = (line.split(" ") for line in table.split("\n") if line)
    return {re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), row[1]): row[2] for row in rows}


def _container() -> Literal["docker", "podman", "other"] | None:
    if os.path.exists("/run/.containerenv"):
        return "podman"
    if os.path.exists("/.dockerenv"):
        return "docker"
    return "other" if {"container", "KUBERNETES_SERVICE_HOST"} & os.environ.keys() else None


def _filters_namespaces() -> bool:
    try:
        linux.unshare(0)  # It asks for nothing, so only a filter can refuse it.
    except OSError:
        return True
    return False


def _is_listened_to() -> bool:
    try:
        linux.prctl(_NO_NEW_PRIVILEGES, 1)  # Without this, only root may load a filter.
        if seccomp.SUPPORTED:
            os.close(seccomp.load(seccomp.assemble(()), seccomp.LISTENED))
    except OSError as error:
        return error.errno == errno.EBUSY
    return False
