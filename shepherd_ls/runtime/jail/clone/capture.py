"""A step's files on their way out of a work folder. Layers hold the user's paths, never its own."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Collection
from dataclasses import replace

from shepherd_ls.runtime.jail.clone.contents import read_text
from shepherd_ls.runtime.jail.clone.home import Originals
from shepherd_ls.runtime.jail.clone.paths import Spelling
from shepherd_ls.runtime.jail.clone.redirection import SCRIPT
from shepherd_ls.runtime.jail.clone.sources import Sources
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.draft import Draft
from shepherd_ls.runtime.layers.scope import Scope
from shepherd_ls.runtime.layers.snapshot import LARGE, PRIVATE, Snapshot, Tree
from shepherd_ls.runtime.layers.store import LayerStore


class Capture:
    def __init__(
        self,
        layer_store: LayerStore,
        below: Tree,
        root: str,
        spelling: Spelling,
        state: Collection[str],
    ) -> None:
        """`state`: the folders of the home in which an agent keeps its conversation.

        Those stay as they are, or it would not send the same request again after loading them.
        """
        self._state = tuple(
            os.path.join("home", each, "") for each in state if below.area == PRIVATE
        )
        self._layer_store = layer_store
        self._below = below
        self._root = root
        self._spelling = spelling
        self._respelled: list[str] = []
        self._naming: list[str] = []

    def copy(self, draft: Draft, path: str, source: str, seen: disk.Stamp) -> None:
        mode, _, modified, *_ = seen
        if stat.S_ISLNK(mode):
            target = self._spelling.outward(os.readlink(os.fsencode(source)))
            draft.link(path, self._relative(path, target))
            return
        is_read = stat.S_ISREG(mode) and not path.startswith(self._state)
        text = read_text(source, LARGE) if is_read else b""
        if len(text) <= SCRIPT and self._spelling.mentions(text):
            self._naming.append(path)
        if (canonical := self._spelling.outward(text)) != text:
            self._respelled.append(path)
        if (canonical := self._relative(path, canonical)) != text:
            draft.write(path, canonical, mode & 0o777, modified=modified)
        else:
            draft.copy(path, source, mode)

    def scripts(self, tree: Tree) -> list[str]:
        """The files that hold a path of the user's, for a program to open."""
        paths = list(filter(self._sources(tree).may_be_script, self._naming))
        if not paths or tree.area == PRIVATE:
            return paths
        scope = self._scope(tree)
        return [path for path in paths if not scope.is_foreign(path)]

    def outdated(self, tree: Tree) -> list[str]:
        """The project's own files that were stored with other paths than the work folder has.

        They have to be copied in again, or the next command would pack or format what is there.
        """
        sources = self._sources(tree)
        own = self._own(self._respelled, tree)
        return [path for path in own if not (sources.is_locator(path) or sources.is_record(path))]

    def _relative(self, path: str, text: bytes) -> bytes:
        """A path to /tmp or the home folder that climbs out of `fs`, as in a lock file."""
        if b"../own/" not in text or not self._own([path], self._below):
            return text
        real = os.fsencode(self._sources(self._below).real)
        folder = os.fsencode(self._root).removesuffix(b"/fs" + real)
        climb = rb"((?:\.\./){%d,})\.\.(/own/(?:tmp|home))\b" % real.count(b"/")
        return re.sub(climb, lambda m: m[1] + self._spelling.outward(folder + m[2])[1:], text)

    def _own(self, paths: list[str], tree: Tree) -> list[str]:
        if not paths or tree.area == PRIVATE or tree.git:
            return []
        scope = self._scope(tree)
        return [path for path in paths if not (scope.is_foreign(path) or scope.is_ignored(path))]

    def _scope(self, tree: Tree) -> Scope:
        """The first layer stands for the user's files."""
        return Scope(self._layer_store, Snapshot((replace(tree, layers=tree.layers[:1]),)), tree)

    def _sources(self, tree: Tree) -> Sources:
        return Sources(self._layer_store, tree, {}, Originals())
