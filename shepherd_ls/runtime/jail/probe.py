"""Choosing a backend by trying it. Where none can be shown to hold, nothing runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from shepherd_ls.runtime.errors import JailError
from shepherd_ls.runtime.jail.backend import Backend
from shepherd_ls.runtime.jail.cell import CellError, Watch
from shepherd_ls.runtime.jail.jail import Jail
from shepherd_ls.runtime.jail.launcher.criu.images import Unfit
from shepherd_ls.runtime.jail.launcher_process import launcher
from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.overlay.backend import Overlay
from shepherd_ls.runtime.jail.overlay.criu import find_criu
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.layers.snapshot import PRIVATE, WORKSPACE, Snapshot, Tree
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import new_id, remove_tree, store_home

if TYPE_CHECKING:
    from shepherd_ls.runtime.jail.cures import Cure

BackendType = Callable[[LayerStore, Policy, Settings], Backend]


def _clone(layer_store: LayerStore, policy: Policy, settings: Settings) -> Backend:
    """It is many modules, which a machine with `overlay` need not load."""
    from shepherd_ls.runtime.jail.clone.backend import Clone

    return Clone(layer_store, policy, settings)


BACKENDS: dict[str, BackendType] = (
    {"overlay": Overlay, "clone": _clone} if sys.platform == "linux" else {"clone": _clone}
)
_CURES = {
    "overlay": "Start shepherd-ls outside any other sandbox, where user namespaces are allowed, "
    "with SHEPHERD_LS_HOME on a local disk.",
    "clone": "Start shepherd-ls outside any other sandbox.",
}
"""For a host on which nothing known is in the way."""


class Jails:
    """Makes a workspace's jails, on the first backend that passes the probe."""

    def __init__(self, layer_store: LayerStore) -> None:
        self._layer_store = layer_store
        self._chosen: dict[str, BackendType] = {}
        self._unfit: dict[tuple[str, str | None], str | None] = {}

    def open(self, policy: Policy, settings: Settings) -> Jail:
        launcher.start()
        self._layer_store.store.require_room()
        if settings.backend not in self._chosen:
            self._chosen[settings.backend] = self._choose(settings)
        backend = self._chosen[settings.backend](self._layer_store, policy, settings)
        return Jail(
            backend, self._layer_store, policy, settings, lambda: self._check(backend, settings)
        )

    def _check(self, backend: Backend, settings: Settings) -> None:
        """CRIU is probed only once a step leaves a process running."""
        key = (backend.name, settings.criu)
        if key not in self._unfit:
            self._unfit[key] = probe_criu(self._layer_store, backend.name, settings)
        if reason := self._unfit[key]:
            raise Unfit(reason)

    def _choose(self, settings: Settings) -> BackendType:
        errors = {}
        for name, backend in BACKENDS.items():
            if settings.backend in ("auto", name):
                try:
                    probe(self._layer_store, backend, settings)
                except JailError as error:
                    errors[name] = error
                else:
                    return backend
        root = self._layer_store.store.root
        raise no_jail(settings, {name: explain(name, each, root) for name, each in errors.items()})


def explain(name: str, error: JailError, root: Path) -> str:
    """Why a backend failed its probe, and the cure."""
    if not isinstance(error, CellError):
        return str(error)
    causes = " ".join(cure.cause for cure in cures(name, root))
    cure = f"{causes} `shepherd-ls doctor` lists what to change." if causes else _CURES[name]
    return f"It could not be set up ({error.cause}). {cure}"


def cures(name: str, root: Path) -> list[Cure]:
    """For a backend that failed its probe in this workspace."""
    if sys.platform != "linux":
        return []
    from shepherd_ls.runtime.jail.cures import for_clone, for_overlay
    from shepherd_ls.runtime.jail.host import Host

    if name == Overlay.name:
        return for_overlay(Host.here(), str(store_home()), str(root))
    return for_clone(Host.here())


def no_jail(settings: Settings, causes: Mapping[str, str]) -> JailError:
    words = [f"`{name}`: {cause}" for name, cause in causes.items()]
    if settings.backend == "auto":
        return JailError(" ".join(("No jail works here, so nothing runs.", *words)))
    asked = f"The `{settings.backend}` jail does not work here, so nothing runs."
    cure = "To try the other, unset SHEPHERD_LS_BACKEND and the `backend` setting."
    return JailError(" ".join(filter(None, (asked, causes.get(settings.backend), cure))))


def probe(layer_store: LayerStore, backend: BackendType, settings: Settings) -> tuple[str, ...]:
    """Mount the real workspace, and try writes that must work and must not. Returns the gaps."""
    layer_store.store.require_room()
    fixture = layer_store.store.scratch()
    policy = Policy(toolchain=(str(fixture),))
    name = f"probe-{new_id()}"
    snapshot = Snapshot((Tree(WORKSPACE, live=(name,)),))
    script = 'echo >"$1" && chmod 600 "$1" && echo ran; echo >"$2/forbidden"'
    try:
        with Jail(backend(layer_store, policy, settings), layer_store, policy, settings) as jail:
            jail.load(snapshot, snapshot, Live())
            target = f"/tmp/{name}"
            outcome = jail.run(
                ["/bin/sh", "-c", script, "sh", target, str(fixture)], b"", Watch(30)
            )
        if os.listdir(fixture):
            raise CellError("a forbidden write went through")
        if not outcome.output.startswith(b"ran"):
            said = outcome.output.decode(errors="replace").partition("\n")[0]
            raise CellError(f"a shell said {said!r}")
        return jail.backend.gaps
    finally:
        remove_tree(fixture)


def probe_criu(layer_store: LayerStore, backend: str, settings: Settings) -> str | None:
    """Store a process and restore it. Returns why that does not work here, if it does not."""
    if backend != Overlay.name:
        return f"The `{backend}` backend keeps no images of processes"
    try:
        find_criu(settings, layer_store.store.root)
    except Unfit as unfit:
        return str(unfit)
    policy, empty = Policy(), Snapshot((Tree(WORKSPACE),))
    with Jail(Overlay(layer_store, policy, settings), layer_store, policy, settings) as jail:
        jail.load(empty, empty, Live())
        jail.shell("sleep 600 &", Watch(30))
        jail.checkpoint()
        live = jail.live
        jail.load(empty, jail.snapshot, live)
        reason = jail.revive(live)
    layer_store.remove(jail.snapshot.tree(PRIVATE).layers)
    return reason and f"CRIU fails its probe. {reason}"
