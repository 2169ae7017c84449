"""Sockets on the host's network stack: the broker connects them, to own or allowed listeners."""

from __future__ import annotations

import errno
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher import processes
from shepherd_ls.runtime.jail.launcher.broker import files
from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.kernel import linux, seccomp
from shepherd_ls.runtime.jail.launcher.kernel.ports import tcp_listeners
from shepherd_ls.runtime.jail.launcher.rights import Rights

_PIDFD_GETFD = 438
_MAPPED = bytes(10) + b"\xff\xff"


class Sockets:
    def __init__(self, rights: Rights, proxy: tuple[int, int]) -> None:
        self._rights = rights
        self._proxy_as_seen, self._proxy = proxy
        self._made: set[int] = set()

    def create(self, call: Call) -> int:
        """A TCP socket that is tied to the loopback device, whatever address it listens on.

        It also stands in for the datagram socket on which a program asks about the interfaces.
        """
        kind = signed(call.args[1]) & ~0xF | socket.SOCK_STREAM
        return call.give(self._socket(call, signed(call.args[0]), kind), kind)

    def pair(self, call: Call) -> None:
        """Packets in place of datagrams: they keep their bounds, but cannot be addressed."""
        kind = signed(call.args[1])
        ends = socket.socketpair(socket.AF_UNIX, kind & ~0xF | socket.SOCK_SEQPACKET)
        numbers = [call.give(call.hold(end.detach()), kind) for end in ends]
        call.write(call.args[3], struct.pack("ii", *numbers))

    def connect(self, call: Call) -> None:
        number, size = signed(call.args[0]), signed(call.args[2])
        if not 2 < size <= 128:
            raise refusal(errno.EINVAL)
        address = call.read(call.args[1], size)
        family = struct.unpack_from("H", address)[0]
        if family == socket.AF_UNIX:
            address = address[:2] + self._local(call, address[2:])
        elif family in (socket.AF_INET, socket.AF_INET6):
            address = self._loopback(family, address)
        else:
            raise refusal(errno.EAFNOSUPPORT)
        fd = self._borrow(call, number, family)
        linux.syscall("connect", seccomp.NUMBERS["connect"], fd, address, len(address))

    def _socket(self, call: Call, family: int, kind: int) -> int:
        with socket.socket(family, kind) as made:
            if family != socket.AF_UNIX:
                made.setsockopt(socket.SOL_SOCKET, linux.SO_BINDTODEVICE, b"lo")
                self._made.add(os.fstat(made.fileno()).st_ino)
            return call.hold(made.detach())

    def _borrow(self, call: Call, number: int, family: int) -> int:
        """The caller's socket. Containers often forbid that; a new one then takes its place."""
        with suppress(PermissionError, ProcessLookupError):
            handle = call.hold(linux.pidfd_open(int(call.facts("status")["Tgid"])))
            call.confirm()
            return call.hold(linux.syscall("pidfd_getfd", _PIDFD_GETFD, handle, number, 0))
        flags = int(call.facts(f"fdinfo/{number}")["flags"], 8)
        fd = self._socket(call, family, socket.SOCK_STREAM | flags & os.O_NONBLOCK)
        call.give(fd, flags, at=number)
        return fd

    def _local(self, call: Call, name: bytes) -> bytes:
        if name.startswith(b"\0"):
            _check_owned(set(_abstract_listeners(name)), set(_held_sockets()))
            return name
        path = files.own(files.resolve(call, files.HERE, name.partition(b"\0")[0]))
        if not self._rights.allows(os.readlink(path)):
            raise refusal()
        return path.encode()

    def _loopback(self, family: int, address: bytes) -> bytes:
        if len(address) < (16 if family == socket.AF_INET else 24):
            raise refusal(errno.EINVAL)
        host = address[4:8] if family == socket.AF_INET else address[8:24].removeprefix(_MAPPED)
        if any(host) and not (host[0] == 127 if len(host) == 4 else host == bytes(15) + b"\1"):
            raise refusal(errno.ENETUNREACH)
        port = int.from_bytes(address[2:4], "big")
        if (host, port) == (b"\x7f\0\0\1", self._proxy_as_seen):
            return address[:2] + self._proxy.to_bytes(2, "big") + address[4:]
        listeners = {inode for each, inode in tcp_listeners() if each == port}
        if listeners <= self._made or not self._is_allowed(host, port):
            _check_owned(listeners, self._made)
        return address

    def _is_allowed(self, host: bytes, port: int) -> bool:
        """Ask the host, which knows what the user has allowed by now, and records the answer."""
        name = socket.inet_ntoa(host) if len(host) == 4 and any(host) else "127.0.0.1"
        with socket.socket() as proxy:
            proxy.connect((b"127.0.0.1", self._proxy))  # As text, it would need a codec's import.
            proxy.sendall(f"CHECK {name}:{port} HTTP/1.1\r\n\r\n".encode())
            return proxy.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"


def _check_owned(listeners: set[int], ours: set[int]) -> None:
    if not listeners:
        raise refusal(errno.ECONNREFUSED)
    if not listeners <= ours:
        raise refusal()


def _abstract_listeners(name: bytes) -> Iterator[int]:
    if b"\n" in name:  # Its row could not be found, but a forged one could.
        raise refusal()
    ending = b" " + name.replace(b"\0", b"@") + b"\n"
    with open("/proc/net/unix", "rb") as file:
        for line in file:
            if line.endswith(ending) and (fields := line.split())[3:4] == [b"00010000"]:
                yield int(fields[6])


def _held_sockets() -> Iterator[int]:
    for pid in processes.descendants():
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if (link := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                        yield int(link[8:-1])
