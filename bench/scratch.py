"""A place to measure in, apart from the user's own files, settings and keys."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shepherd_ls.runtime.store import remove_tree

_KEPT = ("PATH", "LANG", "TMPDIR", "LD_LIBRARY_PATH", "SHEPHERD_LS_BACKEND")


@contextmanager
def scratch(parent: str | None = None) -> Iterator[Path]:
    """A new folder that holds the home and the stores of this process and of its children."""
    folder, outer = Path(tempfile.mkdtemp(prefix="bench-", dir=parent)).resolve(), dict(os.environ)
    (folder / "home").mkdir()
    os.environ.clear()
    os.environ.update({name: outer[name] for name in _KEPT if name in outer})
    os.environ.update(HOME=f"{folder}/home", SHEPHERD_LS_HOME=f"{folder}/stores")
    try:
        yield folder
    finally:
        os.environ.clear()
        os.environ.update(outer)
        remove_tree(folder)
