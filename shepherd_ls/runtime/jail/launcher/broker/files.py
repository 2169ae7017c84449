"""Changes to files that Landlock does not judge. The broker makes them for the caller.

It opens the path itself, checks where that descriptor lies, and acts on the descriptor. So nothing
that the caller swaps afterwards, in its memory or on disk, can redirect the change.
"""

from __future__ import annotations

import errno
import os
import struct

from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.kernel import linux, seccomp
from shepherd_ls.runtime.jail.launcher.rights import Rights

HERE = -100
_NO_FOLLOW, _REMOVE_FOLDER, _FOLLOW, _EMPTY_PATH = 0x100, 0x200, 0x400, 0x1000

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
NAMES = ("unlink", "rmdir", "unlinkat", "rename", "renameat", "renameat2", "link", "linkat")
"""A guarded path has no write bits, but its name, or a second one, lies in a writable folder."""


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
            found = call.hold(os.open(theirs + place, os.O_PATH))
        except FileNotFoundError:
            raise refusal(errno.EBADF) from None
    if path or found is None:
        follow = os.O_NOFOLLOW if flags & _NO_FOLLOW else 0
        found = call.hold(os.open(path, os.O_PATH | follow, dir_fd=found))
    call.confirm()
    return found


def change_metadata(call: Call, rights: Rights) -> None:
    action, style, flags_at = METADATA[call.name]
    args = call.args
    flags = _NO_FOLLOW if style == "link" else 0 if flags_at is None else args[flags_at]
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
            os.setxattr(path, call.text(first), call.read(second, third), signed(fourth))
        case "remove":
            os.removexattr(path, call.text(first))
        case _:
            _call("utimensat", HERE, path.encode(), _times(call, action, first), 0)


def change_name(call: Call, rights: Rights) -> None:
    args, name = call.args, call.name
    if "at" not in name:
        args = [HERE, args[0], _REMOVE_FOLDER if name == "rmdir" else 0]
        if name in ("rename", "link"):
            args[2:] = [HERE, call.args[1], 0]
    path = call.text(args[1])
    if name.startswith(("unlink", "rmdir")):
        _call("unlinkat", *_entry(call, rights, args[0], path), signed(args[2]))
        return
    target = _entry(call, rights, args[2], call.text(args[3]))
    flags = 0 if name == "renameat" else signed(args[4])
    if name.startswith("rename"):
        _call("renameat2", *_entry(call, rights, args[0], path), *target, flags)
        return
    source = own(resolve(call, args[0], path, flags | (0 if flags & _FOLLOW else _NO_FOLLOW)))
    if not rights.allows(os.readlink(source)):
        raise refusal(errno.EXDEV)  # As Landlock says, and tools then copy.
    _call("linkat", HERE, source.encode(), *target, _FOLLOW)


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


def _entry(call: Call, rights: Rights, start: int, path: bytes) -> tuple[int, bytes]:
    """A folder and a name in it that the caller may change."""
    if not path:
        raise refusal(errno.ENOENT)
    bare = path.rstrip(b"/")
    above, slash, name = bare.rpartition(b"/")
    folder = resolve(call, start, above + slash or b".")
    place = f"{os.readlink(own(folder))}/{os.fsdecode(name)}"
    if not name or not rights.allows(place) or rights.pins(place):
        os.lstat(name, dir_fd=folder)  # `rm -f` expects to hear that it is not there.
        raise refusal()
    return folder, name + path[len(bare) :]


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


def _call(name: str, *args: int | bytes | None) -> None:
    linux.syscall(name, seccomp.NUMBERS[name], *args)
