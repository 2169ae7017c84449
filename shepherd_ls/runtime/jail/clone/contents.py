"""A file's bytes on their way into a work folder.

Only links, and the files by which tools find their way, are respelled.
"""

from __future__ import annotations

import os
import re
import stat
import sys

from shepherd_ls.runtime.jail.clone.file_index import FileIndex
from shepherd_ls.runtime.jail.clone.paths import Spelling
from shepherd_ls.runtime.jail.clone.redirection import SCRIPT
from shepherd_ls.runtime.jail.clone.sources import Sources
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import LARGE, PRIVATE


class Contents:
    def __init__(self, index: FileIndex, spelling: Spelling) -> None:
        self._index = index
        self._spelling = spelling

    def copy_in(self, path: str, mode: int, source: str, target: str, sources: Sources) -> None:
        if stat.S_ISLNK(mode):
            if (text := os.readlink(os.fsencode(source))).startswith(b"/"):
                self._index.spelled.add(path)
                text = self._spelling.inward(text)
            os.symlink(text, os.fsencode(target))
            return
        if sources.marks_baked_paths(path):
            self._index.naming.add(path)
        is_locator = sources.is_locator(path)
        if is_locator or sources.is_record(path):
            self._index.spelled.add(path)
            text = read_text(source, LARGE)
            # What a build says of /tmp is the project's text, such as the value of a macro.
            is_whole = is_locator or sources.tree.area == PRIVATE
            left = () if is_whole else self._spelling.offsets(text, b"/tmp")
            if (relocated := self._spelling.inward(text, left)) != text:
                with open(target, "xb") as file:
                    file.write(relocated)
                status = os.lstat(source)
                os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
                return
        if sources.is_marshalled_record(path):
            self._index.spelled.add(path)
            with open(target, "xb") as file:
                file.write(self._rehomed(disk.read_small(source, LARGE) or b"", path))
        elif not _clone_file(source, target):
            disk.copy_file(source, target)

    def _rehomed(self, bytecode: bytes, path: str) -> bytes:
        """With its source's path respelled, or a traceback would look for the user's own file.

        `marshal` writes a string once, as a type, a length and the bytes. Loading it is not safe.
        """
        name = b"/" + os.fsencode(os.path.basename(path).partition(".")[0]) + b".py"
        start = rb"(?s)(?:([zZ\xfa\xda])(.)|([aAtu\xe1\xc1\xf4\xf5])(..\0\0))(?=/)"
        for match in re.finditer(start, bytecode):
            end = match.end() + int.from_bytes(match[2] or match[4], "little")
            if (old := bytecode[match.end() : end]).endswith(name):
                new, is_shared = self._spelling.inward(old), bytecode[match.start()] & 0x80
                head = bytes([ord("u") | is_shared]) + len(new).to_bytes(4, "little")
                return bytecode[: match.start()] + head + new + bytecode[end:]
        return bytecode

    def look_for_paths(self, path: str, mode: int, source: str, sources: Sources) -> None:
        """For a file that was just copied in, and that a run may have written."""
        if stat.S_ISREG(mode) and sources.may_be_script(path):
            is_respelled = sources.is_locator(path) or sources.is_record(path)
            if not is_respelled and self._spelling.mentions(read_text(source, SCRIPT)):
                self._index.naming.add(path)


def read_text(path: str, largest: int) -> bytes:
    """A file's content, or nothing if it is binary or larger."""
    with open(os.open(path, disk.READ), "rb") as file:
        data = file.read(8192)
        if b"\0" in data or os.fstat(file.fileno()).st_size > largest:
            return b""
        return b"" if b"\0" in (data := data + file.read()) else data


def _clone_file(source: str, target: str) -> bool:
    """Share the blocks on APFS. `disk.copy_file` does so on Linux."""
    if sys.platform == "darwin":
        from shepherd_ls.runtime.jail.launcher import darwin

        return darwin.clone_file(source, target)
    return False
