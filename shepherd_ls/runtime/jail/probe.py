"""Choosing a backend by trying it. Where none can be shown to hold, nothing runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from shepherd_ls.runtime.errors import JailError
from shepherd_ls.runtime.jail.backend import Backend
from shepherd_ls.runtime.jail.cell import Watch, launcher
from shepherd_ls.runtime.jail.clone import Clone
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.overlay import Overlay
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.layers.shelf import Shelf
from shepherd_ls.runtime.layers.snapshot import WORKSPACE, Snapshot, Tree
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import new_id, remove_tree

BackendType = Callable[[Shelf, Policy, Settings], Backend]
_BACKENDS: dict[str, BackendType] = (
    {"overlay": Overlay, "clone": Clone} if sys.platform == "linux" else {"clone": Clone}
)


class Jails:
    """Makes a workspace's jails, on the first backend that passes the probe."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._chosen: dict[str, BackendType] = {}

    def open(self, policy: Policy, settings: Settings) -> Jail:
        launcher.start()
        if settings.backend not in self._chosen:
            self._chosen[settings.backend] = self._choose(settings)
        backend = self._chosen[settings.backend](self._shelf, policy, settings)
        return Jail(backend, self._shelf, policy, settings)

    def _choose(self, settings: Settings) -> BackendType:
        causes = []
        for name, backend in _BACKENDS.items():
            if settings.backend in ("auto", name):
                try:
                    probe(self._shelf, backend, settings)
                except JailError as error:
                    causes.append(f"{name}: {error}")
                else:
                    return backend
        raise JailError(f"No jail works here, so nothing ran. {' '.join(causes)}")


def probe(shelf: Shelf, backend: BackendType, settings: Settings) -> None:
    """Mount the real workspace, then try one write that must work and one that must not."""
    fixture = shelf.store.scratch()
    policy = Policy(toolchain=(str(fixture),))
    name = f"probe-{new_id()}"
    snapshot = Snapshot((Tree(WORKSPACE, live=(name,)),))
    script = 'echo >"$1" && echo ran; echo >"$2/forbidden"'
    try:
        with Jail(backend(shelf, policy, settings), shelf, policy, settings) as jail:
            jail.load(snapshot, snapshot, Live())
            target = os.path.join(jail.backend.env.get("TMPDIR", "/tmp"), name)
            outcome = jail.run(
                ["/bin/sh", "-c", script, "sh", target, str(fixture)], b"", Watch(30)
            )
        if os.listdir(fixture):
            raise JailError("A forbidden write went through.")
        if not outcome.output.startswith(b"ran"):
            raise JailError(f"A shell could not run: {outcome.output.decode(errors='replace')!r}.")
    finally:
        remove_tree(fixture)
