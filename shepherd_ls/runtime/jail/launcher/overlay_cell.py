"""The overlay backend's cell: new namespaces, and a root that holds only what the plan lists."""

from __future__ import annotations

import fcntl
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import filters, wire
from shepherd_ls.runtime.jail.launcher.broker.renames import Renames
from shepherd_ls.runtime.jail.launcher.criu.imager import CAPABILITIES, Imager
from shepherd_ls.runtime.jail.launcher.facilities import Facilities
from shepherd_ls.runtime.jail.launcher.frame import ROOT, Frame, bind
from shepherd_ls.runtime.jail.launcher.kernel import landlock, linux, seccomp
from shepherd_ls.runtime.jail.launcher.kernel.linux import NODEV, NOSUID, RDONLY, REC

_FILTER = seccomp.assemble(filters.overlay())
_WITH_RENAMES = seccomp.assemble((*filters.overlay(), *filters.renaming()))


class Groundwork:
    """All of a cell that needs no snapshot. It returns in the first process of new namespaces."""

    def __init__(self, line: socket.socket, ahead: wire.Message | None = None) -> None:
        """`ahead` is the frame that the plan is likely to ask for."""
        _isolate(line)
        # Only this process holds the mounts, so they are gone when its handle says that it is.
        linux.unshare(linux.NEWNS)
        linux.mount("", "/", flags=REC | linux.PRIVATE)
        self._frame = Frame(ahead) if ahead else None
        self._listener = socket.socket()
        self._watchers = list(_watch_connections())
        self._renames = _filter_calls() if seccomp.SUPPORTED else None

    def confine(self, host: socket.socket, plan: wire.Message) -> Facilities:
        wire.send(host, {}, [handle := linux.pidfd_open(os.getpid())])
        with self._listener as listener:  # Now, so that the host sets up its proxy meanwhile.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", plan["proxy"]))
            listener.listen()
            wire.send(host, {"listener": True}, [listener.fileno(), *self._watchers])
        for fd in (handle, *self._watchers):
            os.close(fd)
        if not (self._frame and self._frame.fits(plan["frame"])):
            if self._frame:
                self._frame.remove()
            Frame(plan["frame"])
        _build_root(plan)
        last_pid = _open_last_pid() if plan["criu"] else None
        linux.pivot_into(ROOT)
        linux.drop_privileges(namespaced=True, keep=0 if last_pid is None else CAPABILITIES)
        if plan["landlock"]:
            landlock.restrict(plan["landlock"], ["/"], [*plan["writable"], "/dev"])
        linux.shield()
        imager = None if last_pid is None else Imager(plan["criu"], last_pid)
        linux.set_capabilities(0)
        mounts = [target for _, target, _ in (*plan["frame"]["binds"], *plan["binds"])]
        return Facilities(imager, None if self._renames is None else Renames(self._renames, mounts))


def confine(host: socket.socket, plan: wire.Message) -> Facilities:
    """Returns in a confined process that is the first of its PID namespace."""
    return Groundwork(host).confine(host, plan)


def _isolate(line: socket.socket) -> None:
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


def _filter_calls() -> int | None:
    """The second flag needs Linux 5.19. Where an outer sandbox listens, nobody else may."""
    for flags in (seccomp.LISTENED | seccomp.UNINTERRUPTED, seccomp.LISTENED):
        with suppress(OSError):
            return seccomp.load(_WITH_RENAMES, flags)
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
    os.chdir(plan["layers"])  # Mount options hold one page, so layers go by short relative names.
    for overlay in plan["overlays"]:
        os.mkdir(overlay["at"])
        try:
            _mount_overlay(overlay)
        except OSError:
            if not overlay.get("optional"):
                raise
            _mount_overlay(overlay | {"live": None})  # A cache that holds a mount starts empty.
    for each in plan["binds"]:
        bind(*each)
    linux.restrict_mount(ROOT, RDONLY, recursive=False)


def _mount_overlay(overlay: wire.Message) -> None:
    lowers = list(overlay["lowers"])
    live = os.open(overlay["live"], linux.O_PATH) if overlay["live"] else None
    if live is not None:  # By descriptor, since a path may hold commas and colons.
        lowers.append(f"/proc/self/fd/{live}")
    options = (
        f"lowerdir={':'.join(lowers)},upperdir={overlay['upper']},workdir={overlay['work']},"
        "userxattr,volatile"
    )
    linux.mount("overlay", overlay["at"], "overlay", NOSUID | NODEV, options)
    if live is not None:
        os.close(live)


def _raise_loopback() -> None:
    set_flags, up_and_running = 0x8914, 0x41
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up_and_running))
