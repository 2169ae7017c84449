"""File operations that hold up against what a user or an agent may leave in a folder."""

from __future__ import annotations

import errno
import fcntl
import os
import stat
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from shepherd_ls.runtime.layers.snapshot import Kind, child, parents

OPAQUE = "user.overlay.opaque"
# O_NONBLOCK: a file swapped for a FIFO must not hang its reader.
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_FICLONE = 0x40049409
_CHUNK = 1 << 20

Stamp = tuple[int, ...]
"""What `stat` says of a file's identity and content. Its first item is the mode.

It is a bare tuple, because a walk makes one for every file and the store keeps them with `marshal`.
"""


def stamp(status: os.stat_result) -> Stamp:
    return (status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def trusted(seen: Stamp, scan_started: int) -> Stamp:
    """The stamp to remember: spoiled if a later write could carry the same timestamp."""
    changed = seen[3]
    tick = 2_000_000_000 if changed % 1_000_000_000 == 0 else 20_000_000
    return seen if changed + tick < scan_started else spoiled(seen)


def spoiled(seen: Stamp) -> Stamp:
    """A stamp that no file has, so that the file is compared by its content next time."""
    mode, size, modified, changed, inode = seen
    return mode, size, modified, -abs(changed), inode


def is_spoiled(seen: Stamp) -> bool:
    return seen[3] < 0


def is_folder(seen: Stamp) -> bool:
    return stat.S_ISDIR(seen[0])


def listing(full: str, linked: list[str] | None = None) -> dict[str, Stamp]:
    """The stamps of what is in a folder of the user's. That of a folder is just its mode.

    `linked` gains the names of the files that have more than one link.
    """
    stamps: dict[str, Stamp] = {}
    try:
        fd = os.open(full, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return stamps  # It went away or was locked while we walked.
    try:
        for name in os.listdir(fd):
            try:
                s = os.lstat(name, dir_fd=fd)
            except OSError:
                continue
            mode = s.st_mode
            if mode & 0o170000 == stat.S_IFDIR:
                stamps[name] = (mode,)
            else:  # `stamp`, inlined: this line runs for every file of the project.
                stamps[name] = (mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino)
                if s.st_nlink > 1 and linked is not None:
                    linked.append(name)
    finally:
        os.close(fd)
    return stamps


def kind_of(mode: int) -> Kind:
    if stat.S_ISREG(mode):
        return "file"
    if stat.S_ISDIR(mode):
        return "folder"
    return "link" if stat.S_ISLNK(mode) else "special"


@contextmanager
def permitted(path: str, bits: int) -> Iterator[None]:
    """Lend ourselves rights to a file of our own, such as one that an agent made mode 000."""
    mode = os.lstat(path).st_mode
    if mode & bits == bits or stat.S_ISLNK(mode):
        yield
        return
    with pinned(path) as held:
        os.chmod(held, stat.S_IMODE(mode) | bits)
    try:
        yield
    finally:
        with pinned(path) as held:
            os.chmod(held, stat.S_IMODE(mode))


@contextmanager
def pinned(path: str) -> Iterator[str]:
    """A name for a real path that no link can redirect: a paused process can wake itself."""
    if sys.platform != "linux":
        yield path
        return
    fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        held = f"/proc/self/fd/{fd}"
        if os.readlink(held) != path.rstrip("/") or stat.S_ISLNK(os.fstat(fd).st_mode):
            raise OSError(errno.ELOOP, "A link is in the way", path)
        yield held
    finally:
        os.close(fd)


@contextmanager
def reachable(root: str, path: str) -> Iterator[str]:
    """The full path of an entry in a folder of our own, readable while the block lasts."""
    full = f"{root}/{path}"
    with ExitStack() as stack:
        if not os.access(full, os.R_OK, follow_symlinks=False):
            for folder in ("", *parents(path)):
                stack.enter_context(permitted(f"{root}/{folder}", 0o500))
            stack.enter_context(permitted(full, 0o400))
        yield full


def walk(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Every entry under a folder of our own, parents first, following no link."""
    with ExitStack() as stack:
        stack.enter_context(permitted(root, 0o500))
        folders = [""]
        for folder in folders:
            with pinned(f"{root}/{folder}") as held, os.scandir(held) as entries:
                found = [(child(folder, e.name), e.stat(follow_symlinks=False)) for e in entries]
            for path, status in found:
                if stat.S_ISDIR(status.st_mode):
                    folders.append(path)
                    if status.st_mode & 0o500 != 0o500:
                        stack.enter_context(permitted(f"{root}/{path}", 0o500))
                yield path, status


def copy_file(source: str, target: str, mode: int | None = None) -> os.stat_result:
    """Copy a regular file with its times, holes and mode, or `mode`; by reflink if there is one."""
    reader = os.open(source, READ)
    try:
        status = os.fstat(reader)
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError(errno.ENOENT, "No longer a regular file", source)
        writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            _copy_data(reader, writer, status.st_size)
            os.fchmod(writer, (status.st_mode if mode is None else mode) & 0o777)
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
            return os.fstat(writer)
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _copy_data(reader: int, writer: int, size: int) -> None:
    if size <= 1 << 16:
        _write_at(writer, os.read(reader, size), 0)
        return
    if sys.platform == "linux":
        with suppress(OSError):
            fcntl.ioctl(writer, _FICLONE, reader)
            return
    for start, end in _extents(reader, size):
        for offset in range(start, end, _CHUNK):
            _write_at(writer, os.pread(reader, min(_CHUNK, end - offset), offset), offset)
    os.ftruncate(writer, size)


def _write_at(fd: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(fd, data, offset)
        data, offset = data[written:], offset + written


def _extents(fd: int, size: int) -> Iterator[tuple[int, int]]:
    """The ranges that hold data, so that a sparse terabyte costs nothing."""
    end = 0
    while end < size:
        try:
            start = os.lseek(fd, end, os.SEEK_DATA)
            end = min(os.lseek(fd, start, os.SEEK_HOLE), size)
        except OSError as error:
            if error.errno != errno.ENXIO:
                yield end, size
            return
        yield start, end


def same_content(one: str, other: str) -> bool:
    """Whether two regular files hold the same bytes."""
    with open(os.open(one, READ), "rb") as a, open(os.open(other, READ), "rb") as b:
        size = os.fstat(a.fileno()).st_size
        if size != os.fstat(b.fileno()).st_size:
            return False
        return all(
            os.pread(a.fileno(), _CHUNK, offset) == os.pread(b.fileno(), _CHUNK, offset)
            for start, end in {*_extents(a.fileno(), size), *_extents(b.fileno(), size)}
            for offset in range(start, end, _CHUNK)
        )


def read_small(path: str | os.PathLike[str], limit: int = 1 << 20) -> bytes | None:
    """The start of a regular file, or None for a link or anything else."""
    try:
        with open(os.open(path, READ), "rb") as file:
            status = os.fstat(file.fileno())
            # `read` sets aside all that it is asked for, and files of /proc claim to be empty.
            size = min(limit, status.st_size or 4096)
            return file.read(size) if stat.S_ISREG(status.st_mode) else None
    except OSError:
        return None


def whiteout(path: str) -> None:
    """Render a deletion for overlayfs. A host that cannot has no overlay backend either."""
    if sys.platform == "linux":
        with suppress(PermissionError):
            os.mknod(path, stat.S_IFCHR, 0)


def mark_opaque(path: str) -> None:
    if sys.platform == "linux":
        try:
            os.setxattr(path, OPAQUE, b"y")
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise


def is_opaque(path: str) -> bool:
    if sys.platform == "linux":
        return OPAQUE in os.listxattr(path) and os.getxattr(path, OPAQUE) == b"y"
    return False


def make_durable(root: str, paths: Iterable[str]) -> None:
    """Flush files and folders: one by one while they are few, else the whole file system."""
    pending = [root, *(f"{root}/{path}" for path in paths)]
    if len(pending) <= 256:
        with suppress(PermissionError):
            for path in pending:
                fd = os.open(path, READ)
                try:
                    os.fsync(fd)
                finally:
                    os.close(fd)
            empty_drive_cache(root)
            return
    flush_file_system(os.path.dirname(root))


def flush_file_system(folder: str) -> None:
    if sys.platform == "linux":
        import ctypes

        fd = os.open(folder, READ)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(fd):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
        finally:
            os.close(fd)
    else:
        os.sync()
        empty_drive_cache(folder)


def empty_drive_cache(folder: str) -> None:
    """On macOS, `fsync` leaves data in the drive's own cache. One call serves all before it."""
    if sys.platform == "darwin":
        fd = os.open(folder, READ)
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # A network share.
                raise
        finally:
            os.close(fd)


def as_stored(path: str) -> str:
    """An absolute path as its folders list it. A disk that ignores case also takes other forms."""
    folder, name = os.path.split(path)
    if not name:
        return path
    folder = as_stored(folder)
    with suppress(OSError):
        if name.isascii():  # Most disks tell this apart, which spares a listing.
            os.lstat(os.path.join(folder, name.swapcase()))
        found = os.lstat(os.path.join(folder, name))
        if name not in (names := os.listdir(folder)):
            same = (each for each in names if _folded(each) == _folded(name))
            name = next(
                (n for n in same if os.path.samestat(found, os.lstat(f"{folder}/{n}"))), name
            )
    return os.path.join(folder, name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
