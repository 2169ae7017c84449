"""Making a redirected call for its caller, which is many times quicker than tracing it.

This grants nothing. The broker is the same user under the same Landlock rules as the cell. They
differ only in `/dev/pts` and in what `/proc/self` means, so a path is followed from the work folder
and may cross no mount. Only calls that the filter would let go on come here.

Whatever is out of the ordinary is left to the tracer, and so to the kernel: another flag, a pipe,
a path that leaves the mount, and any error other than a name that is absent or taken.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import stat
import struct
from collections.abc import Mapping

from shepherd_ls.runtime.jail.launcher.broker.call import Call, refusal, signed
from shepherd_ls.runtime.jail.launcher.broker.files import HERE, NO_FOLLOW, make_call
from shepherd_ls.runtime.jail.launcher.kernel import linux

_STAY_ON_THE_MOUNT = 0x1 | 0x2  # RESOLVE_NO_XDEV and RESOLVE_NO_MAGICLINKS.
_REMOVE_FOLDER, _EMPTY_PATH = 0x200, 0x1000
_IS_X86 = os.uname().machine == "x86_64"
_STAT_SIZE, _STATX_SIZE, _STATFS_SIZE = 144 if _IS_X86 else 128, 256, 120
_LARGE_FILE = 0o100000 if _IS_X86 else 0o400000
_ORDINARY_FLAGS = (
    os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
) | (os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC | _LARGE_FILE)


class StandIn:
    def __init__(self, folder: str, alias: str) -> None:
        """`alias` is a link to the work folder."""
        self._names = os.fsencode(folder) + b"/", os.fsencode(alias) + b"/"
        self._folder = os.open(folder, linux.O_PATH)

    def makes(self, call: Call, paths: Mapping[int, bytes]) -> bool:
        """`paths` go in place of those arguments. False if the call is not made, and waits on."""
        args: list[int | bytes] = [paths.get(index, each) for index, each in enumerate(call.args)]
        try:
            value = self._make(call, call.name, args)
        except (FileNotFoundError, FileExistsError) as error:
            value = -(error.errno or errno.ENOENT)
        except OSError:
            call.release()
            return False
        call.answer(max(value, 0), max(-value, 0))
        return True

    def _make(self, call: Call, name: str, args: list[int | bytes]) -> int:
        """The result, which is negative for an error. An older call is made as its `at` form."""
        match name, *args:
            case "openat", _, bytes(path), int(flags), int(mode), *_:
                fd = self._open(call, path, signed(flags), mode & 0o7777)
                try:
                    return call.give(fd, flags)
                except OSError as error:  # It has no room for another. The file may be made by now.
                    return -(error.errno or errno.EMFILE)
            case "newfstatat", _, bytes(path), int(address), int(flags), *_:
                status = ctypes.create_string_buffer(_STAT_SIZE)
                found = self._find(call, path, flags)
                make_call(name, found, b"", ctypes.addressof(status), flags | _EMPTY_PATH)
                return _deliver(call, address, status.raw)
            case "statx", _, bytes(path), int(flags), int(mask), int(address), _:
                status = ctypes.create_string_buffer(_STATX_SIZE)
                found = self._find(call, path, flags)
                make_call(name, found, b"", flags | _EMPTY_PATH, mask, ctypes.addressof(status))
                return _deliver(call, address, status.raw)
            case "statfs", bytes(path), int(address), *_:
                status = ctypes.create_string_buffer(_STATFS_SIZE)
                make_call("fstatfs", self._find(call, path, 0), ctypes.addressof(status))
                return _deliver(call, address, status.raw)
            case "faccessat2", _, bytes(path), int(mode), int(flags), *_:
                found = self._find(call, path, flags)
                return make_call(name, found, b"", mode, flags | _EMPTY_PATH)
            case "readlinkat", _, bytes(path), int(address), int(size), *_ if signed(size) > 0:
                found = self._find(call, path, NO_FOLLOW)
                if not stat.S_ISLNK(os.fstat(found).st_mode):
                    return -errno.EINVAL
                target = os.readlink(b"", dir_fd=found)[: signed(size)]
                call.write(address, target)
                return len(target)
            case "mkdirat", _, bytes(path), int(mode), *_:
                _adopt_umask(call)
                return make_call(name, *self._entry(call, path), mode)
            case "unlinkat", _, bytes(path), int(flags), *_:
                return make_call(name, *self._entry(call, path), flags)
            case "renameat2", _, bytes(old), _, bytes(new), int(flags), _:
                return make_call(name, *self._entry(call, old), *self._entry(call, new), flags)
            case "linkat", _, bytes(old), _, bytes(new), 0, _:
                return make_call(name, *self._entry(call, old), *self._entry(call, new), 0)
        return self._make(call, *_at_form(name, args))

    def _open(self, call: Call, path: bytes, flags: int, mode: int) -> int:
        if flags & ~_ORDINARY_FLAGS:
            raise refusal(errno.EINVAL)
        try:
            found = self._find(call, path, NO_FOLLOW if flags & os.O_NOFOLLOW else 0)
            if stat.S_IFMT(os.fstat(found).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise refusal(errno.ENXIO)  # Opening a pipe would wake its other end.
        except FileNotFoundError:
            if not flags & os.O_CREAT:
                raise
        if flags & os.O_CREAT:
            _adopt_umask(call)
        # Nothing may hold up the one thread that answers all calls, such as a lease on the file.
        ours = flags | os.O_NONBLOCK | os.O_NOCTTY
        fd = self._reach(call, path, ours, mode if flags & os.O_CREAT else 0)
        fcntl.fcntl(fd, fcntl.F_SETFL, flags)
        return fd

    def _find(self, call: Call, path: bytes, flags: int) -> int:
        return self._reach(call, path, linux.O_PATH | (os.O_NOFOLLOW if flags & NO_FOLLOW else 0))

    def _entry(self, call: Call, path: bytes) -> tuple[int, bytes]:
        """The folder that holds a path, and its name there."""
        if path.endswith(b"/"):  # The kernel may follow such a name.
            raise refusal(errno.EINVAL)
        folder, _, name = path.rpartition(b"/")
        return self._find(call, folder + b"/", 0), name

    def _reach(self, call: Call, path: bytes, flags: int, mode: int = 0) -> int:
        for name in self._names:
            if path.startswith(name):
                how = struct.pack("QQQ", flags | os.O_CLOEXEC, mode, _STAY_ON_THE_MOUNT)
                inner = b"./" + path[len(name) :]
                return call.hold(make_call("openat2", self._folder, inner, how, len(how)))
        raise refusal(errno.EXDEV)


def _at_form(name: str, args: list[int | bytes]) -> tuple[str, list[int | bytes]]:
    first, second, third, fourth = args[:4]
    match name:
        case "open" | "readlink" | "mkdir":
            return f"{name}at", [HERE, first, second, third]
        case "stat" | "lstat":
            return "newfstatat", [HERE, first, second, NO_FOLLOW if name == "lstat" else 0]
        case "access":
            return "faccessat2", [HERE, first, second, 0]
        case "faccessat":
            return "faccessat2", [first, second, third, 0]
        case "unlink" | "rmdir":
            return "unlinkat", [HERE, first, _REMOVE_FOLDER if name == "rmdir" else 0]
        case "rename" | "link":
            return "linkat" if name == "link" else "renameat2", [HERE, first, HERE, second, 0, 0]
        case "renameat":
            return "renameat2", [first, second, third, fourth, 0, 0]
    raise refusal(errno.ENOSYS)


def _deliver(call: Call, address: int, data: bytes) -> int:
    call.write(address, data)
    return 0


def _adopt_umask(call: Call) -> None:
    """The broker makes no file of its own."""
    with open(f"/proc/{call.pid}/status", "rb", buffering=0) as file:
        os.umask(int(file.read(256).partition(b"\nUmask:")[2][:5], 8))
