"""The `clone` backend's cell on Linux: Landlock and seccomp, with no namespace.

The broker's process is the parent of the cell's init and stays outside the filter. When the
init or the host goes, it ends every process of the cell.
"""

from __future__ import annotations

import os
import select
import signal
import socket
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import filters, processes, wire
from shepherd_ls.runtime.jail.launcher.broker.broker import Broker
from shepherd_ls.runtime.jail.launcher.broker.sockets import Sockets
from shepherd_ls.runtime.jail.launcher.kernel import landlock, linux, seccomp
from shepherd_ls.runtime.jail.launcher.rights import Rights

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")
_KERNEL_FOLDERS = ("/proc", "/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm")


def confine(host: socket.socket, plan: wire.Message) -> None:
    """Returns in a new, confined process."""
    rights = Rights(plan["marks"])
    version = plan["landlock"]
    readable = [*plan["readable"], *_KERNEL_FOLDERS]
    writable = [*rights.writable, *(f"/dev/{name}" for name in _DEVICES)]
    partly = plan["shared"], plan["listable"]
    linux.drop_privileges(namespaced=False)
    linux.adopt_orphans()
    # The broker is confined too. The cell lies one level deeper, so it cannot trace the broker.
    landlock.restrict(version, readable, [*writable, "/dev/pts"], *partly)
    ours, theirs = socket.socketpair()
    if init := os.fork():
        theirs.close()
        try:
            with suppress(EOFError):  # The init has told the host why.
                (listener,) = wire.receive(ours)[1]
                broker = Broker(listener, init, rights, Sockets(rights, plan["proxy"]))
                broker.start()
                _keep(host, init)
        finally:
            processes.end_all()
            os._exit(0)
    ours.close()
    os.setsid()
    linux.die_with_parent()
    linux.adopt_orphans()
    landlock.restrict(version, readable, writable, *partly)
    rules = filters.clone(
        os.getpid(), scoped=version >= landlock.SCOPED, guarded=bool(rights.guarded)
    )
    listener = seccomp.load(seccomp.assemble(rules), brokered=True)
    with theirs:
        wire.send(theirs, {}, [listener])
    os.close(listener)
    linux.shield()


def _keep(host: socket.socket, init: int) -> None:
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    os.write(waker, b".")  # The init may be gone already.
    poll = select.poll()
    poll.register(host, select.POLLRDHUP)
    poll.register(woken, select.POLLIN)
    while True:
        for fd, _ in poll.poll():
            if fd == woken:
                os.read(woken, 4096)
                pid, status = os.waitpid(init, os.WNOHANG | os.WUNTRACED)
                if pid and not os.WIFSTOPPED(status):
                    return
                os.kill(init, signal.SIGCONT)
            else:
                os.kill(init, signal.SIGKILL)
                os.waitpid(init, 0)  # Usually the last one, which spares a search for others.
                return
