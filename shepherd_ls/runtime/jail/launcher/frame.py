"""The mounts of an `overlay` cell that do not depend on its snapshot, and so can be made ahead.

They are the kernel's folders, the system, the user's tools and the stand-ins for secrets. All is
put together on a tmpfs that only the cell's mount namespace has. A frame that was made ahead is
used only if the host asks for the very same, and nothing that it shows or covers has been touched.
"""

from __future__ import annotations

import errno
import os
import stat
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import wire
from shepherd_ls.runtime.jail.launcher.kernel import linux
from shepherd_ls.runtime.jail.launcher.kernel.linux import BIND, NODEV, NOEXEC, NOSUID, RDONLY, REC

PLACE = "/dev/pts"
"""Where the tmpfs goes: every host has this folder, and no cell is shown anything of it."""
ROOT, EMPTY = f"{PLACE}/root", f"{PLACE}/empty"

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}


class Frame:
    def __init__(self, plan: wire.Message) -> None:
        self._plan = plan
        self._stamps = _stamps(plan)
        linux.mount("tmpfs", PLACE, "tmpfs", NOSUID | NODEV, "mode=755")
        os.mkdir(ROOT)
        os.mkdir(EMPTY)
        for place, text in plan["files"].items():
            with open(place, "wb", 0) as file:
                file.write(bytes.fromhex(text))
        for place, source in plan["screened"].items():
            _make_mount_point(place, folder=os.path.isdir(source))
            if not _mount_screened(source, place, plan["empty"]):
                linux.mount(source, place, flags=BIND | REC)
        linux.mount("tmpfs", ROOT, "tmpfs", NOSUID | NODEV, "mode=755")
        _mount_kernel_folders()
        for name, target in plan["links"].items():
            os.symlink(target, ROOT + name)
        for each in plan["binds"]:
            bind(*each)

    def fits(self, plan: wire.Message) -> bool:
        """A mount holds on to a folder that was replaced, and drops off a file that was."""
        return plan == self._plan and _stamps(plan) == self._stamps

    def remove(self) -> None:
        linux.detach(PLACE)


def bind(source: str, target: str, writable: bool) -> None:
    place = ROOT + target
    # A layer may hold a link where a mount should go; mounting would follow it.
    if linux.realpath(place) != place:
        raise OSError(errno.ELOOP, f"{target} is a link")
    if not os.access(place, os.F_OK):
        _make_mount_point(place, folder=os.path.isdir(source))
    linux.mount(source, place, flags=BIND | REC)
    linux.restrict_mount(place, NOSUID | NODEV | (0 if writable else RDONLY))


def _stamps(plan: wire.Message) -> list[tuple[int, int, int] | None]:
    def stamp(path: str) -> tuple[int, int, int] | None:
        try:
            status = os.stat(path)
        except OSError:
            return None
        return status.st_dev, status.st_ino, status.st_ctime_ns

    targets = (target for _, target, _ in plan["binds"])
    return list(map(stamp, (plan["empty"], *plan["screened"].values(), *targets)))


def _make_mount_point(place: str, *, folder: bool) -> None:
    os.makedirs(place if folder else os.path.dirname(place), exist_ok=True)
    if not folder:
        os.mknod(place, stat.S_IFREG | 0o600)


def _mount_screened(source: str, place: str, empty: str) -> bool:
    """Through an overlay, a folder's sockets and FIFOs lead nowhere. Through a bind they work."""
    fds = [os.open(path, linux.O_PATH) for path in (source, empty)]
    try:
        lowers = ":".join(f"/proc/self/fd/{fd}" for fd in fds)
        linux.mount("overlay", place, "overlay", RDONLY, f"lowerdir={lowers}")
    except OSError:
        return False  # It is a file, or holds a mount.
    finally:
        for fd in fds:
            os.close(fd)
    return True


def _mount_kernel_folders() -> None:
    for folder in ("proc", "sys", "dev", "dev/pts", "dev/shm"):
        os.mkdir(f"{ROOT}/{folder}")
    # Read-only: user 0 may write the host's sysctls and chmod its devices with no capability.
    linux.mount("proc", f"{ROOT}/proc", "proc", NOSUID | NODEV | NOEXEC)
    linux.restrict_mount(f"{ROOT}/proc", RDONLY)  # Apart, or CRIU meets an error that it minds.
    with suppress(PermissionError):
        linux.mount("sysfs", f"{ROOT}/sys", "sysfs", RDONLY | NOSUID | NODEV | NOEXEC)
    for name in _DEVICES:
        if os.path.exists(f"/dev/{name}"):
            os.mknod(f"{ROOT}/dev/{name}", stat.S_IFREG)
            linux.mount(f"/dev/{name}", f"{ROOT}/dev/{name}", flags=BIND)
            linux.restrict_mount(f"{ROOT}/dev/{name}", RDONLY)
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"{ROOT}/dev/{name}")
    linux.mount("devpts", f"{ROOT}/dev/pts", "devpts", NOSUID, "newinstance,ptmxmode=666")
    linux.mount("tmpfs", f"{ROOT}/dev/shm", "tmpfs", NOSUID | NODEV, "mode=1777")
