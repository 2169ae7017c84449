"""The bytes of a file on their way into a work folder, and out of it into a layer.

On the way in, only links and the files by which tools find their way are respelled. On the way out
every text is, since layers hold the user's paths and never a work folder's.
"""

from __future__ import annotations

import os
import re
import stat
import sys
from dataclasses import replace

from shepherd_ls.runtime.jail.clone.file_index import FileIndex
from shepherd_ls.runtime.jail.clone.home import Originals
from shepherd_ls.runtime.jail.clone.paths import Spelling
from shepherd_ls.runtime.jail.clone.redirection import SCRIPT
from shepherd_ls.runtime.jail.clone.sources import Sources
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import LARGE, PRIVATE, Snapshot, Tree
from shepherd_ls.runtime.layers.store import LayerStore


class Contents:
    def __init__(self, index: FileIndex, spelling: Spelling) -> None:
        self._index = index
        self._spelling = spelling
        self._respelled: list[str] = []
        self._naming: list[str] = []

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
            text = _text(source, LARGE)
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
            if not is_respelled and self._spelling.mentions(_text(source, SCRIPT)):
                self._index.naming.add(path)

    def copy_out(self, draft: Draft, path: str, source: str, seen: disk.Stamp) -> None:
        mode, _, modified, *_ = seen
        if stat.S_ISLNK(mode):
            draft.link(path, self._spelling.outward(os.readlink(os.fsencode(source))))
            return
        text = _text(source, LARGE) if stat.S_ISREG(mode) else b""
        if len(text) <= SCRIPT and self._spelling.mentions(text):
            self._naming.append(path)
        if (canonical := self._spelling.outward(text)) != text:
            draft.write(path, canonical, mode & 0o777, modified=modified)
            self._respelled.append(path)
        else:
            draft.copy(path, source, mode)

    def after_capture(self, layer_store: LayerStore, tree: Tree) -> list[str]:
        """Returns the project's own files that were stored with other paths than they have here.

        They have to be copied in again, or the next command would pack or format what is here.
        """
        respelled, naming, self._respelled, self._naming = self._respelled, self._naming, [], []
        if not (respelled or naming):
            return []
        sources = Sources(layer_store, tree, {}, Originals())
        if tree.area != PRIVATE:
            users = Snapshot((replace(tree, layers=tree.layers[:1]),))
            scope = Scope(layer_store, users, tree)
            naming = [path for path in naming if not scope.is_foreign(path)]
            respelled = [p for p in respelled if not (scope.is_foreign(p) or scope.is_ignored(p))]
        self._index.naming.update(filter(sources.may_be_script, naming))
        if tree.area == PRIVATE or tree.git:
            return []
        return [p for p in respelled if not (sources.is_locator(p) or sources.is_record(p))]


def _text(path: str, largest: int) -> bytes:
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
