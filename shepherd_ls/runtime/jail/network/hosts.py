"""Which hosts a run may reach, and at which of their addresses."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable

REGISTRIES = (
    *("pypi.org", "files.pythonhosted.org"),
    *("registry.npmjs.org", "registry.yarnpkg.com"),
    *("crates.io", "index.crates.io", "static.crates.io"),
    *("proxy.golang.org", "sum.golang.org"),
    *("rubygems.org", "index.rubygems.org"),
    *("repo.maven.apache.org", "repo1.maven.org"),
    "api.nuget.org",
)
LOOPBACK = ("127.0.0.1", "::1")
THIS_MACHINE = ("localhost", *LOOPBACK)
"""An entry for one of these is one for all: clients and servers pick among them as they like."""
_WEB_PORTS = (80, 443)
_AUTHORITY = re.compile(
    r"(?:((?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*)\.?|\[([0-9a-f:.]+)\])(?::([0-9]{1,5}))?"
)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def split(text: str) -> tuple[str, int | None] | None:
    """`host[:port]` in its one spelling, or None if it is malformed."""
    match = _AUTHORITY.fullmatch(text.lower()) if len(text) < 260 else None
    if match is None or (match[3] and not 0 < int(match[3]) < 1 << 16):
        return None
    try:
        host = match[1] or str(ipaddress.IPv6Address(match[2]))
    except ValueError:
        return None
    return host, int(match[3]) if match[3] else None


def spell(host: str, port: int) -> str:
    """The shortest entry that allows this."""
    full = authority(host, port)
    return full.rpartition(":")[0] if port in _WEB_PORTS else full


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Hosts:
    """An entry without a port allows 80 and 443. `*.example.org` leaves out `example.org`."""

    def __init__(self, entries: Iterable[str]) -> None:
        names = (n for each in entries for n in (REGISTRIES if each == "registries" else [each]))
        self._entries = [
            (host, port)
            for name, port in filter(None, map(split, names))
            for host in (THIS_MACHINE if name in THIS_MACHINE else [name])
        ]

    @property
    def reach_other_machines(self) -> bool:
        return not all(is_loopback(host) for host, _ in self._entries)

    def loopback(self) -> set[tuple[str, int]]:
        """The allowed ports of this machine, each with its address."""
        return {
            (host, port)
            for host, only in self._entries
            if host != "localhost" and is_loopback(host)
            for port in (_WEB_PORTS if only is None else (only,))
        }

    def allows(self, host: str, port: int) -> bool:
        return any(
            (host.endswith(name[1:]) if name.startswith("*") else host == name)
            and port in (_WEB_PORTS if only is None else (only,))
            for name, only in self._entries
        )

    def allows_address(self, host: str, address: str, port: int) -> bool:
        """An allowed name is not enough: its owner can point it at this machine or its network."""
        found = ipaddress.ip_address(address)
        if self.allows(str(found), port) or (host == "localhost" and found.is_loopback):
            return True
        if isinstance(found, ipaddress.IPv6Address):
            inner = ipaddress.IPv4Address(found.packed[-4:]) if found in _NAT64 else None
            found = inner or found.ipv4_mapped or found.sixtofour or found
        return found.is_global and not found.is_multicast
