"""The Seatbelt profile of a `clone` cell on macOS. Of the rules that fit, the last decides."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Collection, Iterable
from contextlib import suppress

from shepherd_ls.runtime.jail.launcher.rights import Rights

GAPS = (
    "This backend has not been run on a Mac by its authors.",
    "Ports are the host's: a server of the host that starts during a command can be reached, and "
    "other machines can reach a server of the jail that listens on all addresses.",
    "A path that a program holds is not redirected: it must use $TMPDIR, not /tmp.",
    "`mktemp` without a template ignores $TMPDIR, and is refused.",
    "POSIX semaphores and shared memory are the host's.",
    "If a command kills the jail's first process, its own processes outlive the run.",
    "The names of your processes, your network settings and the paths of files that change can "
    "be learnt.",
    "Once a run may reach any other machine, the system's certificate service fetches addresses "
    "for it, past the proxy.",
    "`ps`, `pgrep` and System V IPC are refused. /usr/bin/git and the like complain if called by "
    "that path. With no bash but Apple's, a here-document fails in a read-only folder.",
)
_SYSTEM = (
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer", "/Library/Frameworks", "/Library/Java"),
    *("/private/var/db/timezone", "/private/var/db/dyld"),
    *("/private/var/select", "/Library/Preferences/com.apple.dt.Xcode.plist"),
    *("/opt/homebrew", "/opt/local"),
)
# From macOS 27, `netstat` is shown no sockets but its own. `nettop` is slower.
_PORT_TABLES = (
    ("/usr/sbin/netstat", "-an", "-p", "tcp"),
    ("/usr/bin/nettop", "-n", "-x", "-L", "1", "-m", "tcp"),
)
_LISTENER = re.compile(rb"[.:](\d+)(?: +\*\.\* +LISTEN|<->\*[.:]\*,[^,\n]*,Listen)")
_BASE = """\
(version 1)
(deny default)
; F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a read-only descriptor.
(deny system-fcntl (fcntl-command 80 110))
(allow process-fork process-exec)
(deny process-info*)
(allow process-info-listpids)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow sysctl-read
  (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.argmax") (sysctl-name "kern.hostname") (sysctl-name "kern.version")
  (sysctl-name "kern.maxfilesperproc") (sysctl-name "kern.ngroups") (sysctl-name "kern.usrstack64")
  (sysctl-name "kern.secure_kernel") (sysctl-name "sysctl.proc_translated")
  (sysctl-name "vm.loadavg") (sysctl-name "kern.maxproc") (sysctl-name "sysctl.proc_cputype")
  (sysctl-name "kern.sysv.semmns") (sysctl-name-prefix "net.routetable.")
  (sysctl-name-prefix "kern.proc.pid.") (sysctl-name-prefix "kern.proc.pgrp."))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.FSEvents")
  (global-name "com.apple.SystemConfiguration.configd"))
(allow ipc-posix-sem ipc-posix-shm)
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* (regex #"^/Applications/Xcode[^/]*[.]app(/|$)"))
(allow pseudo-tty)
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx")
  (subpath "/dev/fd")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
"""


def profile(
    tools: Iterable[str],
    secrets: Iterable[str],
    folder: str,
    rights: Rights,
    proxy: int,
    taken: Collection[int] | None,
    *,
    online: bool = False,
) -> str:
    """`taken`: the ports that the host listens on. If they are unknown, loopback stays shut.

    `online`: the run may reach another machine, and so has certificates to check.
    """
    rules = [f"(allow file-read* (subpath {_quoted(path)}))" for path in (*_SYSTEM, *tools)]
    rules += (f"(deny file-read-data file-read-xattr (subpath {_quoted(p)}))" for p in secrets)
    for path, writable in rights.marks:
        place = f"(subpath {_quoted(path)})"
        # By name as well: a rule on one operation outranks a later rule on its whole family.
        rules.append(f"(allow file-read* file-read-data file-read-xattr {place})")
        if writable:
            rules.append(f"(allow file-write* {place})")
            rules.append(f"(allow network-bind network-inbound (local unix-socket {place}))")
            rules.append(f"(allow network-outbound (remote unix-socket {place}))")
        else:
            rules.append(f"(deny file-write* {place})")
    # Rules go by path, so a folder that was renamed would take its content out of theirs.
    ways = {p[:end] for p, _ in rights.marks for end, c in enumerate(p + "/") if c == "/" and end}
    rules += (f"(deny file-write-unlink (literal {_quoted(way)}))" for way in sorted(ways))
    listable = sorted(way for way in ways if way.startswith(folder + "/"))
    rules += (f"(allow file-read-data (literal {_quoted(way)}))" for way in listable)
    if taken is not None:
        rules.append('(allow network-bind network-inbound (local tcp "localhost:*"))')
        rules.append('(allow network-outbound (remote tcp "localhost:*"))')
        rules += (f'(deny network-outbound (remote tcp "localhost:{n}"))' for n in sorted(taken))
    rules.append(f'(allow network-outbound (remote tcp "localhost:{proxy}"))')
    if online:  # It fetches whatever address a certificate names, so data could leave by it.
        rules.append('(allow mach-lookup (global-name "com.apple.trustd.agent"))')
    return _BASE + "\n".join(rules) + "\n"


def host_ports(proxy: int) -> set[int] | None:
    """Seatbelt cannot tell the jail's listeners from the host's, so the host's are listed."""
    for command in _PORT_TABLES:
        with suppress(OSError, subprocess.SubprocessError):
            table = subprocess.run(command, capture_output=True, check=True, timeout=10).stdout
            if (ports := listening(table, proxy)) is not None:
                return ports
    return None


def listening(table: bytes, proxy: int) -> set[int] | None:
    """A table that lacks our own listener cannot be trusted to hold the others."""
    ports = {int(port) for port in _LISTENER.findall(table)}
    return ports - {proxy} if proxy in ports else None


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
