"""News of a rollback, kept in the store until a terminal or an editor shows it.

Whichever process first opens the store after a crash rolls back, and it may have no screen.
"""

from __future__ import annotations

import os
from contextlib import suppress

from shepherd_ls.runtime.store import Store


def leave(store: Store, key: str, text: str) -> None:
    folder = store.path / "notices"
    with suppress(OSError):  # A full store must not keep the user's files from being put back.
        folder.mkdir(exist_ok=True)
        (folder / f"{key}.tmp").write_bytes(os.fsencode(text))
        (folder / f"{key}.tmp").rename(folder / f"{key}.txt")


def take(store: Store) -> list[str]:
    """Each notice goes to one caller, which must show it."""
    taken = []
    for path in (store.path / "notices").glob("*.txt"):
        with suppress(OSError):
            text = os.fsdecode(path.read_bytes())
            path.unlink()
            taken.append(text)
    return taken
