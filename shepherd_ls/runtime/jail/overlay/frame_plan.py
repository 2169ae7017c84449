"""The host's plan of a cell's frame: the user's folders that it shows, and what covers them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shepherd_ls.runtime.jail.launcher.frame import EMPTY, PLACE
from shepherd_ls.runtime.jail.launcher.kernel import linux
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.jail.toolchains.folders import SYSTEM
from shepherd_ls.runtime.jail.toolchains.view import View
from shepherd_ls.runtime.store import digest


class Bind(NamedTuple):
    source: str
    target: str
    writable: bool = False


class FramePlan:
    def __init__(self, view: View, closed: Iterable[str]) -> None:
        """`closed` must not show, whichever folder holds them."""
        self._links = {path: os.readlink(path) for path in SYSTEM if os.path.islink(path)}
        self._files: dict[str, str] = {}
        paths = [p for p in view.readable if not (p in self._links or view.is_cached(p))]
        self.tools = [
            Bind(path if path in SYSTEM else f"{PLACE}/tool-{number}", path)
            for number, path in enumerate(paths)
        ]
        self._screened = {place: path for place, path, _ in self.tools if place != path}
        self.covers = list(self._covers(view, paths, view.secrets | dict.fromkeys(closed, b"")))
        """Stand-ins for the secrets in shown folders, and for configuration outside the home."""

    def is_file(self, source: str) -> bool:
        return source in self._files or os.path.isfile(self._screened.get(source, source))

    def with_binds(self, binds: list[Bind], empty: str) -> dict[str, object]:
        """As the launcher takes it. `binds` are those that lie in no mount of a snapshot."""
        parts = {"links": self._links, "files": self._files, "screened": self._screened}
        return {**parts, "binds": binds, "empty": empty}

    def _covers(self, view: View, tools: list[str], secrets: dict[str, bytes]) -> Iterator[Bind]:
        shown = {path: linux.realpath(path) for path in tools}
        shown |= {each.target: each.source for each in view.caches}
        for secret, text in secrets.items():
            for path, real in shown.items():  # A link to a folder shows it under a second name.
                if secret.startswith(real) and holds(real, secret):
                    cover = EMPTY if os.path.isdir(secret) else self._file(text)
                    yield Bind(cover, path + secret[len(real) :])
        for path, text in view.files.items():
            if not (view.is_own(path) or any(holds(each, path) for each in (*shown, *SYSTEM))):
                yield Bind(self._file(text), path)

    def _file(self, text: bytes) -> str:
        self._files[place := f"{PLACE}/file-{digest(text)[:16]}"] = text.hex()
        return place
