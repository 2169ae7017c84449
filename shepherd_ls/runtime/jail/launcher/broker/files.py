"""Changes to files that Landlock does not judge. The broker makes them for the caller.

It opens the path itself, checks where that descriptor lies, and acts on the descriptor. So nothing
that the caller swaps afterwards, in its memory or on disk, can redirect the change.
"""

from __future__ import annotations

import errno
import os
import resource
import struct
import sys

from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.kernel import linux, seccomp
from shepherd_ls.runtime.jail.launcher.rights import Rights

HERE = -100
NO_FOLLOW, _EMPTY_PATH = 0x100, 0x1000

# Each call's action, how it names its file, and which of its arguments holds flags.
METADATA: dict[str, tuple[str, str, int | None]] = {
    "chmod": ("mode", "path", None),
    "fchmod": ("mode", "fd", None),
    "fchmodat": ("mode", "at", None),
    "fchmodat2": ("mode", "at", 3),
    "chown": ("owner", "path", None),
    "lchown": ("owner", "link", None),
    "fchown": ("owner", "fd", None),
    "fchownat": ("owner", "at", 4),
    "utime": ("seconds", "path", None),
    "utimes": ("microseconds", "path", None),
    "futimesat": ("microseconds", "at", None),
    "utimensat": ("nanoseconds", "at", 3),
    "setxattr": ("set", "path", None),
    "lsetxattr": ("set", "link", None),
    "fsetxattr": ("set", "fd", None),
    "removexattr": ("remove", "path", None),
    "lremovexattr": ("remove", "link", None),
    "fremovexattr": ("remove", "fd", None),
}


def own(fd: int) -> str:
    return f"/proc/self/fd/{fd}"


def resolve(call: Call, start: int, path: bytes, flags: int = 0) -> int:
    """What the caller means by a path, as a descriptor of ours."""
    theirs = b"/proc/%d/" % call.pid
    for alias, real in ((b"/proc/self/", b""), (b"/proc/thread-self/", b""), (b"/dev/fd/", b"fd/")):
        if path.startswith(alias):
            path = theirs + real + path.removeprefix(alias)
    if not path and not flags & _EMPTY_PATH:
        raise refusal(errno.ENOENT)
    found = None
    if not path.startswith(b"/"):
        place = b"cwd" if signed(start) == HERE else b"fd/%d" % signed(start)
        try:
            found = call.hold(os.open(theirs + place, linux.O_PATH))
        except FileNotFoundError:
            raise refusal(errno.EBADF) from None
    if path or found is None:
        follow = os.O_NOFOLLOW if flags & NO_FOLLOW else 0
        found = call.hold(os.open(path, linux.O_PATH | follow, dir_fd=found))
    call.confirm()
    return found


def change_metadata(call: Call, rights: Rights) -> None:
    action, style, flags_at = METADATA[call.name]
    args = call.args
    flags = NO_FOLLOW if style == "link" else 0 if flags_at is None else args[flags_at]
    if style == "fd" or (style == "at" and action.endswith("seconds") and not args[1]):
        fd = resolve(call, args[0], b"", _EMPTY_PATH)
    elif style == "at":
        fd = resolve(call, args[0], call.text(args[1]), flags)
    else:
        fd = resolve(call, HERE, call.text(args[0]), flags)
    path = own(fd)
    place = os.readlink(path)
    if not (rights.allows(place) or place.startswith(("pipe:", "socket:", "/memfd:"))):
        raise refusal()
    first, second, third, fourth = args[2:6] if style == "at" else args[1:5]
    match action:
        case "mode":
            os.chmod(path, first & 0o7777)
        case "owner":
            os.chown(path, *(-1 if signed(n) == -1 else n & 0xFFFFFFFF for n in (first, second)))
        case "set":
            if third > 1 << 16:
                raise refusal(errno.E2BIG)
            name, value = call.text(first), call.read(second, third)
            make_call("setxattr", path.encode(), name, value, len(value), signed(fourth))
        case "remove":
            make_call("removexattr", path.encode(), call.text(first))
        case _:
            make_call("utimensat", HERE, path.encode(), _times(call, action, first), 0)


def truncate(call: Call, rights: Rights) -> None:
    """By path. Landlock judges that itself from version 3."""
    path = own(resolve(call, HERE, call.text(call.args[0])))
    if not rights.allows(os.readlink(path)):
        raise refusal()
    if (size := call.args[1]) >> 63:
        raise refusal(errno.EINVAL)
    if sys.platform == "linux" and 0 <= resource.prlimit(call.pid, resource.RLIMIT_FSIZE)[0] < size:
        raise refusal(errno.EFBIG)
    os.truncate(path, size)


def open_terminal(call: Call) -> int:
    """The other end of the caller's own pty. All of /dev/pts would include the user's."""
    master = f"fdinfo/{signed(call.args[0])}"
    if (index := call.facts(master).get("tty-index")) is None:
        raise refusal(errno.ENOTTY)
    flags = call.args[2] & (os.O_ACCMODE | os.O_NONBLOCK) | os.O_NOCTTY
    fd = call.hold(os.open(f"/dev/pts/{index}", flags))
    if call.facts(master).get("tty-index") != index:  # Closed meanwhile, and given to another.
        raise refusal(errno.EIO)
    return call.give(fd, call.args[2])


def _times(call: Call, unit: str, address: int) -> bytes | None:
    if not address:
        return None
    if unit == "seconds":
        return struct.pack("q8xq8x", *struct.unpack("qq", call.read(address, 16)))
    data = call.read(address, 32)
    if unit == "nanoseconds":
        return data
    read, read_part, written, written_part = struct.unpack("4q", data)
    if not (0 <= read_part < 10**6 and 0 <= written_part < 10**6):
        raise refusal(errno.EINVAL)
    return struct.pack("4q", read, read_part * 1000, written, written_part * 1000)


def make_call(name: str, *args: int | bytes | None) -> int:
    return linux.syscall(name, seccomp.NUMBERS[name], *args)
