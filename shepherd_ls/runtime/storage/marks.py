"""What the steps and the frozen trees name."""

from __future__ import annotations

import re
from collections.abc import Iterable

from shepherd_ls.runtime.store import Store

_NAME = re.compile(rb'"([0-9a-f]{12}|[0-9a-f]{32})"')


class Marks:
    """Any JSON string in a blob that could be a layer's id or a blob's key counts as one.

    So a new field of a snapshot or of live state keeps its layers without a change here.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._named: dict[str, set[str]] = {}

    def reach(self, keys: Iterable[str]) -> set[str]:
        """These blobs, with every blob and layer that they lead to."""
        found = set(keys)
        pending = list(found)
        for key in pending:
            fresh = self._names(key) - found
            found |= fresh
            pending += (name for name in fresh if len(name) == 32)
        return found

    def of_run(self, run: str) -> set[str]:
        return self._select("SELECT DISTINCT base, snapshot, live FROM steps WHERE run = ?", run)

    def of_bases(self) -> set[str]:
        """The user's files, as frozen now or as any run saw them."""
        return self._select("SELECT base FROM steps UNION SELECT snapshot FROM frozen")

    def of_all(self) -> set[str]:
        return self.of_bases() | self._select("SELECT DISTINCT snapshot, live FROM steps")

    def of_frozen(self) -> set[str]:
        return self._select("SELECT snapshot FROM frozen")

    def _select(self, sql: str, *values: str) -> set[str]:
        return self.reach(key for row in self._store.query(sql, values) for key in row)

    def _names(self, key: str) -> set[str]:
        if key in self._named:
            return self._named[key]
        rows = self._store.query("SELECT data FROM blobs WHERE digest = ?", (key,))
        if not rows:
            return set()
        self._named[key] = {name.decode() for name in _NAME.findall(rows[0][0])}
        return self._named[key]
