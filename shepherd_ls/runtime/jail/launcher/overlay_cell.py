"""The overlay backend's cell: new namespaces, and a root that holds only what the plan lists."""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import filters, wire
from shepherd_ls.runtime.jail.launcher.broker.renames import Renames
from shepherd_ls.runtime.jail.launcher.criu.imager import CAPABILITIES, Imager
from shepherd_ls.runtime.jail.launcher.facilities import Facilities
from shepherd_ls.runtime.jail.launcher.kernel import landlock, linux, seccomp
from shepherd_ls.runtime.jail.launcher.kernel.linux import BIND, NODEV, NOEXEC, NOSUID, RDONLY, REC

_FILTER = seccomp.assemble(filters.overlay())
_WITH_RENAMES = seccomp.assemble((*filters.overlay(), *filters.renaming()))
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}


def isolate(line: socket.socket) -> None:
    """What needs no plan. Returns in a new process, the first of its PID namespace."""
    uid, gid = os.geteuid(), os.getegid()
    maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
    try:
        linux.unshare(linux.NEWUSER | linux.NEWPID | linux.NEWNET | linux.NEWIPC)
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "wb", 0) as file:
                file.write(text.encode())
    except OSError as error:  # The kernel's own words include "No space left on device".
        raise OSError(error.errno, "user namespaces are denied") from error
    if first := os.fork():
        line.close()
        os.waitpid(first, 0)
        os._exit(0)
    linux.die_with_parent()
    _raise_loopback()


def confine(host: socket.socket, plan: wire.Message) -> Facilities:
    """Returns in a confined process that is the first of its PID namespace."""
    if not plan.get("isolated"):
        isolate(host)
    wire.send(host, {}, [handle := linux.pidfd_open(os.getpid())])
    os.close(handle)
    # Only this process holds the mounts, so they are gone when its handle says that it is.
    linux.unshare(linux.NEWNS)
    linux.mount("", "/", flags=REC | linux.PRIVATE)
    _build_root(plan)
    with socket.create_server(("127.0.0.1", plan["proxy"])) as listener:
        watchers = list(_watch_connections())
        wire.send(host, {"listener": True}, [listener.fileno(), *watchers])
    for fd in watchers:
        os.close(fd)
    last_pid = _open_last_pid() if plan["criu"] else None
    linux.pivot_into(plan["root"])
    linux.drop_privileges(namespaced=True, keep=0 if last_pid is None else CAPABILITIES)
    if plan["landlock"]:
        landlock.restrict(plan["landlock"], ["/"], [*plan["writable"], "/dev"])
    renames = _filter_calls(plan) if seccomp.SUPPORTED else None
    linux.shield()
    imager = None if last_pid is None else Imager(plan["criu"], last_pid)
    linux.set_capabilities(0)
    return Facilities(imager, renames)


def _filter_calls(plan: wire.Message) -> Renames | None:
    """The second flag needs Linux 5.19. Where an outer sandbox listens, nobody else may."""
    for flags in (seccomp.LISTENED | seccomp.UNINTERRUPTED, seccomp.LISTENED):
        with suppress(OSError):
            return Renames(seccomp.load(_WITH_RENAMES, flags), [bind[1] for bind in plan["binds"]])
    seccomp.load(_FILTER)
    return None


def _watch_connections() -> Iterator[int]:
    """Raw sockets, with which the host learns of refused ports. It can do without them."""
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            yield socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_TCP).detach()


def _open_last_pid() -> int | None:
    """Now, since the cell's own /proc is read-only. It acts on the namespace of its writer."""
    try:
        return os.open("/proc/sys/kernel/ns_last_pid", os.O_WRONLY)
    except OSError:
        return None


def _build_root(plan: wire.Message) -> None:
    root = plan["root"]
    os.chdir(plan["layers"])  # Mount options hold one page, so layers go by short relative names.
    for overlay in plan["overlays"]:
        try:
            _mount_overlay(overlay)
        except OSError:
            if not overlay.get("optional"):
                raise
            _mount_overlay(overlay | {"live": None})  # A cache that holds a mount starts empty.
    linux.mount("tmpfs", root, "tmpfs", NOSUID | NODEV, "mode=755")
    _mount_kernel_folders(root)
    for name, target in plan["links"].items():
        os.symlink(target, root + name)
    for source, target, writable in plan["binds"]:
        place = root + target
        # A layer may hold a link where a mount should go; mounting would follow it.
        if os.path.realpath(place) != place:
            raise OSError(errno.ELOOP, f"{target} is a link")
        if not os.path.exists(place):
            _make_mount_point(place, folder=os.path.isdir(source))
        if not (source in plan["screened"] and _mount_screened(source, place, plan["empty"])):
            linux.mount(source, place, flags=BIND | REC)
        linux.restrict_mount(place, NOSUID | NODEV | (0 if writable else RDONLY))
    linux.restrict_mount(root, RDONLY, recursive=False)


def _make_mount_point(place: str, *, folder: bool) -> None:
    os.makedirs(place if folder else os.path.dirname(place), exist_ok=True)
    if not folder:
        os.mknod(place, stat.S_IFREG | 0o600)


def _mount_overlay(overlay: wire.Message) -> None:
    lowers = list(overlay["lowers"])
    live = os.open(overlay["live"], os.O_PATH) if overlay["live"] else None
    if live is not None:  # By descriptor, since a path may hold commas and colons.
        lowers.append(f"/proc/self/fd/{live}")
    options = (
        f"lowerdir={':'.join(lowers)},upperdir={overlay['upper']},workdir={overlay['work']},"
        "userxattr,volatile"
    )
    linux.mount("overlay", overlay["at"], "overlay", NOSUID | NODEV, options)
    if live is not None:
        os.close(live)


def _mount_screened(source: str, place: str, empty: str) -> bool:
    """Through an overlay, a folder's sockets and FIFOs lead nowhere. Through a bind they work."""
    fd = os.open(source, os.O_PATH)
    try:
        linux.mount("overlay", place, "overlay", RDONLY, f"lowerdir=/proc/self/fd/{fd}:{empty}")
    except OSError:
        return False  # It is a file, or holds a mount.
    finally:
        os.close(fd)
    return True


def _mount_kernel_folders(root: str) -> None:
    for folder in ("proc", "sys", "dev", "dev/pts", "dev/shm"):
        os.mkdir(f"{root}/{folder}")
    # Read-only: user 0 may write the host's sysctls and chmod its devices with no capability.
    linux.mount("proc", f"{root}/proc", "proc", NOSUID | NODEV | NOEXEC)
    linux.restrict_mount(f"{root}/proc", RDONLY)  # Apart, or CRIU meets an error that it minds.
    with suppress(PermissionError):
        linux.mount("sysfs", f"{root}/sys", "sysfs", RDONLY | NOSUID | NODEV | NOEXEC)
    for name in _DEVICES:
        if os.path.exists(f"/dev/{name}"):
            os.mknod(f"{root}/dev/{name}", stat.S_IFREG)
            linux.mount(f"/dev/{name}", f"{root}/dev/{name}", flags=BIND)
            linux.restrict_mount(f"{root}/dev/{name}", RDONLY)
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"{root}/dev/{name}")
    linux.mount("devpts", f"{root}/dev/pts", "devpts", NOSUID, "newinstance,ptmxmode=666")
    linux.mount("tmpfs", f"{root}/dev/shm", "tmpfs", NOSUID | NODEV, "mode=1777")


def _raise_loopback() -> None:
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up_and_running))
