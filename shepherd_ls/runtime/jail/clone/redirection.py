"""Deciding whether the broker has to redirect the paths that a command's programs use.

That costs a little on every call that takes a path, so it is done where there is a reason: the
command holds such a path as text, or names a file that does; the run has written such a file; or a
command of this project has failed with such a path in its output.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable

from shepherd_ls.runtime.jail.clone.paths import Spelling
from shepherd_ls.runtime.jail.launcher.kernel import ptrace
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.layers.snapshot import Tree
from shepherd_ls.runtime.layers.store import LayerStore

POSSIBLE = sys.platform == "linux" and ptrace.SUPPORTED
SCRIPT = 1 << 18
"""A larger file is data."""
_FILE_NAME = re.compile(r"[\w@+./-]{1,255}")
_MOST_NAMES = 24


class Redirection:
    def __init__(self, layer_store: LayerStore) -> None:
        self._layer_store = layer_store
        self._mark = layer_store.store.path / "redirected"

    def is_needed(self, words: Iterable[str], tree: Tree, spelling: Spelling) -> bool:
        """Whether the project has needed it before, or a file that the words name would."""
        if self._mark.exists():
            return True
        names = dict.fromkeys(name for word in words for name in _FILE_NAME.findall(word))
        root = f"{self._layer_store.store.root}/"
        for name in list(names)[:_MOST_NAMES]:
            entry = self._layer_store.entry(tree, os.path.normpath(name.removeprefix(root)))
            is_script = entry and entry.kind == "file" and entry.size <= SCRIPT
            if entry and is_script and spelling.mentions(self._layer_store.read(entry)):
                return True
        return False

    def after_failure(self, output: bytes, spelling: Spelling, shown: Iterable[str]) -> str | None:
        """For a command that was not redirected. `shown` are folders that it could read."""
        paths = map(os.fsdecode, spelling.mentions(output).values())
        folders = list(shown)
        path = next((p for p in paths if not any(holds(each, p) for each in folders)), None)
        if path is None:
            return None
        cause = f"This jail works on a copy at another path, where no program could open {path}."
        if not POSSIBLE:
            return f"{cause} If it needs that path, have it use $TMPDIR, $HOME or a relative one."
        self._mark.touch()
        return f"{cause} From now on such paths lead into the copy. If it needs one, run it again."
