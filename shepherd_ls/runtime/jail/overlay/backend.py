"""The `overlay` backend: overlayfs at the workspace's real path, inside new namespaces."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shepherd_ls.runtime.jail.cell import Cell
from shepherd_ls.runtime.jail.launcher.criu.images import Unfit
from shepherd_ls.runtime.jail.launcher.kernel import landlock, seccomp
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.jail.network.proxy import PORT, Proxy
from shepherd_ls.runtime.jail.overlay import masks
from shepherd_ls.runtime.jail.overlay.caches import CacheMounts
from shepherd_ls.runtime.jail.overlay.criu import find_criu
from shepherd_ls.runtime.jail.overlay.upper import Upper
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.toolchains.folders import SYSTEM, system_secrets
from shepherd_ls.runtime.jail.toolchains.selection import Toolchains
from shepherd_ls.runtime.jail.toolchains.view import View
from shepherd_ls.runtime.jail.translation import Translation
from shepherd_ls.runtime.layers.snapshot import PRIVATE, WORKSPACE, Snapshot, Tree, inside
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import digest, remove_tree


class _Bind(NamedTuple):
    source: str
    target: str
    writable: bool = False


class Overlay:
    name = "overlay"

    def __init__(self, layer_store: LayerStore, policy: Policy, settings: Settings) -> None:
        self.proxy = Proxy((*policy.hosts, *settings.network))
        self._layer_store = layer_store
        self._policy = policy
        self._root = layer_store.store.root
        self._criu: str | None = None
        tools = list(policy.toolchain)
        with suppress(Unfit):
            tools.append(criu := find_criu(settings, self._root))
            self._criu = criu
        self.toolchains = Toolchains(layer_store, settings, tools)
        self._env: dict[str, str] = {}
        # Its first version refuses every rename from one folder to another.
        self._landlock = version if (version := landlock.abi()) > 1 else 0
        self._scratch = str(layer_store.store.scratch())
        self._uppers: dict[str, Upper] = {}
        self._caches = CacheMounts(layer_store, self._scratch)
        for name in ("root", "empty"):
            os.mkdir(f"{self._scratch}/{name}")

    @property
    def gaps(self) -> tuple[str, ...]:
        missing = {
            "No Landlock: only mounts and namespaces confine it.": not self._landlock,
            "A Unix socket inside a system folder such as /usr can be connected to.": (
                self._landlock < landlock.JUDGES_SOCKETS
            ),
            "No seccomp filter for this processor: keyrings can be read.": not seccomp.SUPPORTED,
        }
        return tuple(gap for gap, applies in missing.items() if applies)

    @property
    def env(self) -> Mapping[str, str]:
        return self._env

    @property
    def folder(self) -> str:
        return self._scratch

    def load(self, snapshot: Snapshot) -> None:
        """A view costs nothing until it is mounted."""
        self._caches.forget_writes()

    def enter(self, snapshot: Snapshot) -> Cell:
        mounts = f"{self._scratch}/mounts"
        remove_tree(mounts)
        trees = snapshot.with_tree(snapshot.tree(PRIVATE)).trees
        folders = {tree.area: f"{mounts}/{number}" for number, tree in enumerate(trees)}
        private = f"{folders[PRIVATE]}/view"
        binds = [
            _Bind(f"{private}/tmp", "/tmp", writable=True),
            _Bind(f"{private}/tmp", "/var/tmp", writable=True),
            _Bind(f"{private}/home", os.path.realpath(Path.home()), writable=True),
        ]
        binds = [bind for bind in binds if bind.target != "/"]
        links = {path: os.readlink(path) for path in SYSTEM if os.path.islink(path)}
        view = self.toolchains.view(snapshot)
        self._env = view.moved | view.env
        caches = {f"{mounts}/cache-{number}": shown for number, shown in enumerate(view.caches)}
        tools = [path for path in view.readable if not view.is_cached(path)]
        binds += (_Bind(path, path) for path in tools if path not in links)
        binds += (_Bind(f"{at}/view", shown.target, True) for at, shown in caches.items())
        for number, path in enumerate(view.homes_elsewhere()):
            os.makedirs(own := f"{mounts}/home-{number}")
            binds.append(_Bind(own, path, writable=True))
        binds += self._covers(view, [path for path in tools if path not in links])
        for tree in trees:
            if tree.area != PRIVATE:
                binds += self._grant_binds(tree, f"{folders[tree.area]}/view")
        binds.sort(key=lambda bind: bind.target.split("/"))
        stored = {shown.slot: f"{at}/upper" for at, shown in caches.items() if shown.cache.stored}
        self._uppers = {
            area: Upper(self._layer_store, f"{at}/upper", stored if area == PRIVATE else {})
            for area, at in folders.items()
        }
        overlays = [self._overlay(tree, folders[tree.area], binds, view) for tree in trees]
        overlays += (self._caches.plan(c, snapshot.tree(PRIVATE), at) for at, c in caches.items())
        cell = Cell(
            {
                "backend": self.name,
                "layers": self._layer_store.path,
                "root": f"{self._scratch}/root",
                "overlays": overlays,
                "links": links,
                "screened": [path for path in tools if path not in SYSTEM],
                "empty": os.path.relpath(f"{self._scratch}/empty", self._layer_store.path),
                "binds": binds,
                "writable": [bind.target for bind in binds if bind.writable],
                "landlock": self._landlock,
                "proxy": PORT,
                "criu": self._criu,
            }
        )
        if cell.listener:
            self.proxy.serve(cell.listener)
            self.proxy.serve_ports(cell.new_socket, cell.watchers)
        return cell

    def capture(self, snapshot: Snapshot, *, running: bool) -> dict[str, str]:
        return {
            area: layer
            for area, upper in self._uppers.items()
            if (layer := (upper.copy_changes if running else upper.seal)(snapshot.tree(area)))
        }

    def explain(self, output: bytes) -> str | None:
        return None

    def translate(
        self, words: Sequence[str], *, scripts: bool = False, interactive: bool = False
    ) -> Translation:
        return Translation(words)

    def inward(self, text: bytes) -> bytes:
        return text

    def outward(self, text: bytes) -> bytes:
        return text

    def close(self) -> None:
        remove_tree(self._scratch)

    def _overlay(
        self, tree: Tree, folder: str, binds: list[_Bind], view: View
    ) -> dict[str, object]:
        for name in ("upper", "work", "view"):
            os.makedirs(f"{folder}/{name}")
        real = self._real(tree.area)
        if tree.area == PRIVATE:
            bottom = self._skeleton(f"{folder}/view/", binds, view)
        else:
            bottom = masks.live_mask(self._layer_store, tree, real)
        near = os.path.relpath(folder, self._layer_store.path)
        return {
            "lowers": [*reversed(tree.layers), bottom],
            "live": real if tree.live else None,
            "upper": f"{near}/upper",
            "work": f"{near}/work",
            "at": f"{folder}/view",
        }

    def _skeleton(self, private: str, binds: list[_Bind], view: View) -> str:
        folders = ["tmp", "home"]
        files = {view.slot(path): text for path, text in view.files.items() if view.is_own(path)}
        for number, bind in enumerate(binds):
            holder = next(
                (b for b in reversed(binds[:number]) if holds(b.target, bind.target)), None
            )
            if holder and holder.source.startswith(private):
                path = holder.source.removeprefix(private) + bind.target.removeprefix(holder.target)
                if os.path.isfile(bind.source):
                    files[path] = b""
                else:
                    folders.append(path)
        return masks.skeleton(self._layer_store, folders, files)

    def _covers(self, view: View, tools: list[str]) -> Iterator[_Bind]:
        """Stand-ins for the secrets in shown folders, and for configuration outside the home."""
        shown = {path: os.path.realpath(path) for path in tools}
        shown |= {each.target: each.source for each in view.caches}
        closed = (str(self._layer_store.store.path.parent), *system_secrets())
        for secret, text in (view.secrets | dict.fromkeys(closed, b"")).items():
            for path, real in shown.items():  # A link to a folder shows it under a second name.
                if holds(real, secret):
                    cover = f"{self._scratch}/empty" if os.path.isdir(secret) else self._file(text)
                    yield _Bind(cover, path + secret[len(real) :])
        for path, text in view.files.items():
            if not (view.is_own(path) or any(holds(each, path) for each in (*shown, *SYSTEM))):
                yield _Bind(self._file(text), path)

    def _file(self, text: bytes) -> str:
        path = f"{self._scratch}/file-{digest(text)[:16]}"
        if not os.path.exists(path):
            Path(path).write_bytes(text)
        return path

    def _grant_binds(self, tree: Tree, view: str) -> list[_Bind]:
        """The tree, then each path in it whose rights differ from those of its surroundings."""
        policy = self._policy
        whole = policy.allows_write(WORKSPACE if tree.git else tree.area)
        binds = [_Bind(view, self._real(tree.area), whole)]
        for path in {*policy.writable, *policy.readonly, *policy.hidden}:
            inner = inside(tree.area, path)
            writable = policy.allows_write(path)
            if inner and writable != policy.allows_write(f"{path}/.."):
                binds.append(_Bind(f"{view}/{inner}", self._real(path), writable))
        return binds

    def _real(self, path: str) -> str:
        return os.path.normpath(self._root / path)
