"""What this host gives a run, found by trying it, and the cure for each problem."""

from __future__ import annotations

import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.agent_settings import BUILTIN
from shepherd_ls.runtime.agents.listing import offered
from shepherd_ls.runtime.errors import JailError, ShepherdError
from shepherd_ls.runtime.jail import probe, shell
from shepherd_ls.runtime.jail.host import Host
from shepherd_ls.runtime.jail.launcher.kernel import landlock
from shepherd_ls.runtime.jail.toolchains.report import describe
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.providers import credentials
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import Store, remove_tree, store_home
from shepherd_ls.runtime.workspace import Workspace

Json = dict[str, Any]

STOPS = (
    "Writes, renames and changes of mode or time outside the run's grants.",
    "Reading your home folder, ignored secrets such as .env, the store and your environment.",
    "The network, but for allowed hosts, and the sockets of your other programs.",
    "Signals to your other programs, and tracing them.",
    "Processes that outlive their run.",
)
LIMITS = (
    "Secrets in tracked files, in Git history or inside ignored folders can be read.",
    "Processor time is not limited.",
)


def examine(workspace: Workspace) -> Json:
    """Plain data. `ok` says whether a run can start; a missing model does not stop `exec`."""
    problems: list[str] = []
    settings, root = Settings(), None
    try:
        settings = workspace.settings
        workspace.check_usable()
        root = workspace.root
    except ShepherdError as error:
        problems.append(str(error))
    tried: list[Json] = []
    toolchains: Json = {"rows": [], "readable": [], "hidden": []}
    no_images: str | None = "No jail works here"
    try:
        with _scratch_layer_store(root) as layer_store:
            tried = [_try(layer_store, name, settings) for name in probe.BACKENDS]
            toolchains = describe(layer_store, settings)
            if used := _used(tried, settings):
                no_images = probe.probe_criu(layer_store, used["name"], settings)
    except ShepherdError as error:
        problems.append(str(error))
    except OSError as error:
        problems.append(
            f"Cannot write to {store_home()}: {error.strerror}. "
            "Set SHEPHERD_LS_HOME to a folder that you can write."
        )
    used = _used(tried, settings)
    if tried and not used:
        causes = {each["name"]: each["problem"] for each in tried if not each["works"]}
        problems.append(str(probe.no_jail(settings, causes)))
    ok = not problems
    if used and used["name"] == "clone":
        problems += _hindrances()
    if not (ready := credentials.is_set_up(settings)) and offered(settings) == BUILTIN:
        problems.append(
            "No model is set up, so only `exec`, `demo`, scripts and tasks with a body run. "
            f"To set one up, {credentials.SET_UP[settings.provider]}. "
            "Or use your own agent: see `shepherd-ls agents`."
        )
    return {
        "ok": ok,
        "system": _system(),
        "workspace": str(workspace.root),
        "store": str(workspace.store.path),
        "backend": used and used["name"],
        "why": used and _why(used["name"], tried, settings),
        "backends": tried,
        "landlock": landlock.abi() if sys.platform == "linux" else None,
        "stops": list(STOPS) if used else [],
        "gaps": [*used["gaps"], *LIMITS] if used else [],
        "criu": {"works": no_images is None, "problem": no_images and f"{no_images}."},
        "network": list(settings.network),
        "toolchains": toolchains,
        "model": {
            "name": settings.model,
            "provider": settings.provider,
            "ready": ready,
            "key": credentials.has_key(settings),
            "base_url": bool(settings.base_url),  # A URL can hold a password.
        },
        "problems": problems,
    }


def _used(tried: list[Json], settings: Settings) -> Json | None:
    allowed = (each for each in tried if settings.backend in ("auto", each["name"]))
    return next((each for each in allowed if each["works"]), None)


@contextmanager
def _scratch_layer_store(root: Path | None) -> Iterator[LayerStore]:
    """In a store of its own: one for the folder would mark it as a workspace."""
    os.makedirs(store_home(), 0o700, exist_ok=True)
    with tempfile.TemporaryDirectory() as stand_in:
        path = Path(tempfile.mkdtemp(prefix="doctor-", dir=store_home()))
        store = Store(root or Path(stand_in).resolve(), path)
        try:
            yield LayerStore(store)
        finally:
            store.close()
            remove_tree(store.path)


def _try(layer_store: LayerStore, name: str, settings: Settings) -> Json:
    try:
        gaps = probe.probe(layer_store, probe.BACKENDS[name], settings)
    except JailError as error:
        root = layer_store.store.root
        problem = probe.explain(name, error, root)
        cures = [cure._asdict() for cure in probe.cures(name, root)]
        return {"name": name, "works": False, "problem": problem, "gaps": [], "cures": cures}
    return {"name": name, "works": True, "problem": None, "gaps": list(gaps), "cures": []}


def _system() -> str:
    return Host.here().description if sys.platform == "linux" else f"macOS {platform.mac_ver()[0]}"


def _hindrances() -> Iterator[str]:
    """What lets a run start on `clone`, and then trips its commands."""
    if re.search(r"\s", str(store_home())):
        yield (
            f"Commands run inside {store_home()}, and many a script splits that path at its space. "
            "Set SHEPHERD_LS_HOME to a path without one; to keep your runs, move the stores there."
        )
    if sys.platform == "darwin" and shutil.which(shell.PROGRAM) == "/bin/bash":
        yield (
            "With Apple's bash 3.2, a here-document fails in a read-only folder. "
            "Run `brew install bash`."
        )


def _why(name: str, tried: list[Json], settings: Settings) -> str:
    if settings.backend != "auto":
        return "SHEPHERD_LS_BACKEND or the `backend` setting asks for it."
    if len(tried) == 1:
        return "It is the only one for this system."
    if name == tried[0]["name"]:
        return "User namespaces and overlayfs work here."
    return f"`{tried[0]['name']}` does not work here."
