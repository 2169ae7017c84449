"""Where a `clone` cell may write, by real path. The host and the broker read the same list."""

from __future__ import annotations

from collections.abc import Iterable


def holds(folder: str, path: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


class Rights:
    def __init__(self, marks: Iterable[tuple[str, bool]]) -> None:
        self.marks = sorted((path, writable) for path, writable in marks)
        """Paths, outermost first, and whether each is writable. The deepest decides."""
        self.writable = [path for path, writable in self.marks if writable]
        self.guarded = [
            path
            for path, writable in self.marks
            if not writable and any(holds(each, path) for each in self.writable)
        ]
        """Read-only paths inside writable ones, which Landlock cannot express."""

    def allows(self, path: str) -> bool:
        return next((w for folder, w in reversed(self.marks) if holds(folder, path)), False)

    def guards(self, path: str) -> bool:
        return any(holds(folder, path) for folder in self.guarded) and not self.allows(path)

    def pins(self, path: str) -> bool:
        """Whether moving this would take a marked path along."""
        return any(holds(path, marked) for marked, _ in self.marks)
