"""What one cell is shown of the user's toolchains: plain data, which each backend renders."""

from __future__ import annotations

import base64
import hashlib
import os
from dataclasses import dataclass, field

from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.jail.toolchains.row import Cache, Config, Toolchain


@dataclass(frozen=True)
class ShownCache:
    row: Toolchain
    cache: Cache
    source: str
    """The user's folder, free of links. It may not exist."""
    target: str
    slot: str
    """Its path in the private area."""
    project: str = ""
    """The folder whose hash is in its name."""


@dataclass(frozen=True)
class ShownConfig:
    row: Toolchain
    config: Config
    source: str
    target: str
    harmless: bool
    """Whether the user's own file holds nothing that was taken out."""


@dataclass
class View:
    home: str
    readable: list[str]
    """Folders and files that show read-only, outermost only."""
    rows: list[Toolchain] = field(default_factory=list)
    caches: list[ShownCache] = field(default_factory=list)
    configs: list[ShownConfig] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """Made-up files by their path in the jail. A run may replace those in its home."""
    pointers: dict[str, bytes] = field(default_factory=dict)
    """Those of them that a tool finds by walking up from the workspace."""
    secrets: dict[str, bytes] = field(default_factory=dict)
    """Real paths that must not show inside a folder that does, each with what may stand there."""
    env: dict[str, str] = field(default_factory=dict)
    moved: dict[str, str] = field(default_factory=dict)
    """More variables, which name the folders that the user keeps elsewhere than usual."""

    def slot(self, target: str) -> str:
        """Where the private area keeps what a run writes at a path."""
        covered = any(holds(path, target) and path != target for path in self._in_home())
        if target.startswith(self.home + "/") and not covered:
            return f"home{target.removeprefix(self.home)}"
        return f"home/.elsewhere{target}"

    def is_cached(self, path: str) -> bool:
        return any(holds(shown.target, path) for shown in self.caches)

    def is_own(self, path: str) -> bool:
        """Whether a path lies in the jail's own home, and in nothing that shows through."""
        shown = self.is_cached(path) or any(holds(each, path) for each in self._in_home())
        return path.startswith(self.home + "/") and not shown

    def homes_elsewhere(self) -> list[str]:
        """Folders outside the home folder in which a tool keeps a cache, and writes beside it."""
        known = (self.home, "/tmp", "/var/tmp", *self.readable, *(c.target for c in self.caches))
        return [
            path
            for path in set(self.moved.values())
            if any(holds(path, each.target) for each in self.caches)
            and not any(holds(each, path) for each in known)
            and not holds(path, self.home)
        ]

    def _in_home(self) -> list[str]:
        return [path for path in self.readable if holds(self.home, path)]


def path_hash(folder: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(folder)).digest()).decode()[:8]
