"""All that a run may do, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from shepherd_ls.runtime.layers.snapshot import WORKSPACE, inside


@dataclass(frozen=True)
class Guest:
    """What an external agent needs of its jail. It is no grant, and is never stored."""

    programs: tuple[str, ...] = ()
    """Paths of the host to read, even inside the store's folder."""
    shared: tuple[str, ...] = ()
    """Folders of the host to write, which lie outside all layers."""
    state: tuple[str, ...] = ()
    """Folders of the jail's home that are stored byte for byte, with no path respelled."""


@dataclass(frozen=True)
class Policy:
    """Paths are normalised, free of links, and relative to the workspace: `.`, `docs`, `../lib`.

    The workspace is readable. Of the paths that hold a file, the deepest decides.
    """

    writable: tuple[str, ...] = (WORKSPACE,)
    readonly: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    """What the proxy lets through: `example.org`, `*.example.org`, `host:port`, `registries`."""
    toolchain: tuple[str, ...] = ()
    """More folders of the host to read, by absolute path."""
    guest: Guest = Guest()

    @property
    def areas(self) -> tuple[str, ...]:
        """The workspace, then each granted folder that lies outside it."""
        found = [WORKSPACE]
        for path in sorted((*self.writable, *self.readonly), key=len):
            if all(inside(area, path) is None for area in found):
                found.append(path)
        return tuple(found)

    def allows_write(self, path: str) -> bool:
        if any(inside(folder, path) is not None for folder in self.hidden):
            return False
        holders = [
            (len(rest), writable)
            for writable, folders in ((False, self.readonly), (True, self.writable))
            for folder in folders
            if (rest := inside(folder, path)) is not None
        ]
        return bool(holders) and min(holders)[1]

    def to_json(self) -> dict[str, Any]:
        return {name: list(values) for name, values in vars(self).items() if name != "guest"}

    @staticmethod
    def from_json(values: dict[str, Any]) -> Policy:
        lists: dict[str, Any] = {name: tuple(items) for name, items in values.items()}
        return Policy(**lists)
