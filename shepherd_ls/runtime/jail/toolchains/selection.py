"""Choosing what one jail is shown of the user's toolchains.

Every jail may read the folders of the user's programs. The rest of a row, which costs time to
mount or link, applies once the project holds one of its marker files or a command calls one of its
programs, and then for as long as the jail lasts. The result is a `View` for each cell.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.jail.launcher.kernel.linux import realpath
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.jail.toolchains import credentials
from shepherd_ls.runtime.jail.toolchains.custom import all_rows
from shepherd_ls.runtime.jail.toolchains.folders import (
    base_interpreter,
    guessed,
    home,
    outermost,
    toolchain,
)
from shepherd_ls.runtime.jail.toolchains.git import UsersGit
from shepherd_ls.runtime.jail.toolchains.places import Place, expand, locate
from shepherd_ls.runtime.jail.toolchains.recognition import Markers, calls, is_wrapper
from shepherd_ls.runtime.jail.toolchains.row import Cache, Config, Toolchain
from shepherd_ls.runtime.jail.toolchains.view import ShownCache, ShownConfig, View, path_hash
from shepherd_ls.runtime.layers.disk import read_small
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Snapshot
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.settings import Settings

_MIRROR = (
    r"""(?m)file://(/[^\s"'<,|]*)"""
    r"""|^\s*(?:local-registry|directory|find[-_]links|cafile|cainfo|cert)\s*=[\s\["]*([^"\n]+)"""
)
"""How configuration names a folder of packages, or a file of certificates."""


class Toolchains:
    def __init__(self, layer_store: LayerStore, settings: Settings, more: Iterable[str]) -> None:
        """`more` is what the run may read beside the `toolchain` setting."""
        self._layer_store = layer_store
        self._root = layer_store.store.root
        self.home = home()
        self._variables = dict(os.environ) | settings.env
        self._set_by_user = {*settings.env, *filter(os.environ.get, settings.pass_env)}
        self._rows = all_rows(settings)
        self._markers = Markers(layer_store, frozenset(n for r in self._rows for n in r.markers))
        self._git = UsersGit(layer_store)
        self._projects: dict[str, set[str]] = {}
        self.calls: set[tuple[str, str]] = set()
        """The calls so far of the table's programs and of wrappers, each with its next word."""
        programs = (self._expand(path) for row in self._rows for path in row.programs)
        self.programs = toolchain(self._root, programs, (*settings.toolchain, *more))
        own = (path for row in settings.toolchains.values() for path in row.get("caches", ()))
        for path in (*settings.caches, *own):
            if problem := self._unfit(path):
                raise UsageError(f"`caches` names {path}, which {problem}. Name another folder.")

    def notice(self, command: str) -> None:
        """Hear of a command before its cell is made."""
        for call in calls(command):
            if is_wrapper(call[0]) or any(call[0] in row.commands for row in self._rows):
                self.calls.add(call)

    def view(self, snapshot: Snapshot) -> View:
        for name, folders in self._markers.find(snapshot).items():
            self._projects.setdefault(name, set()).update(folders)
        return self.view_of(self._projects, snapshot)

    def given(self, name: str) -> str:
        """The value that the user's settings give a variable of the jail, if any."""
        return self._variables[name] if name in self._set_by_user else ""

    def view_of(self, projects: Mapping[str, set[str]], snapshot: Snapshot) -> View:
        """`projects` gives the folders that hold each marker file."""
        view = View(self.home, list(self.programs))
        called = {name for name, _ in self.calls}
        for row in self._rows:
            folders = {folder for name in row.markers for folder in projects.get(name, ())}
            installed = any(os.access(self._expand(path), os.F_OK) for path in row.installed)
            if folders or installed or not called.isdisjoint(row.commands):
                self._add_row(view, row, sorted({*folders, str(self._root)}))
        view.pointers = self._git.pointers
        view.files |= {f"{self.home}/.gitconfig": self._git.global_config, **view.pointers}
        view.readable += guessed(self._root, self._git.readable(snapshot))
        self._settle(view, snapshot)
        self._cover_secrets(view)
        for name in self._set_by_user:
            view.env.pop(name, None)
        return view

    def _add_row(self, view: View, row: Toolchain, projects: list[str]) -> None:
        view.rows.append(row)
        variables = self._variables
        for _ in range(2 if row.keys else 1):  # One file can say where the next one lies.
            places = [locate(config.path, variables, self.home) for config in row.configs]
            texts = [_read(place.source) for place in places]
            shown = [
                credentials.without_credentials(text, config) if text else ""
                for text, config in zip(texts, row.configs, strict=True)
            ]
            variables = _settings_in("".join(shown), row.keys) | self._variables
        folders = [locate(cache.path, variables, self.home) for cache in row.caches]
        targets = [place.target for place in folders]
        for cache, place in zip(row.caches, folders, strict=True):
            if self._add_cache(view, row, cache, place, projects) and place.variable:
                view.moved.update([place.variable])
        for config, place, text, clean in zip(row.configs, places, texts, shown, strict=True):
            if (text or config.defaults) and not holds(str(self._root), place.target):
                view.files[place.target] = os.fsencode(config.defaults.format(*targets) + clean)
                view.moved.update([place.variable] if place.variable else [])
                view.readable += self._mirrors(clean, os.path.dirname(place.source))
            if text:
                harmless = credentials.holds_only_what_stays(text, config)
                view.configs.append(ShownConfig(row, config, place.source, place.target, harmless))
        for path in row.programs:
            place = locate(path, variables, self.home)
            view.moved.update([place.variable] if place.variable else [])
        for name, value in os.environ.items() if row.passed else ():
            if re.fullmatch(row.passed, name) and (kept := credentials.clean_value(value)):
                view.env[name] = kept
                view.readable += self._mirrors(f"{name.lower().partition('_')[2]}={kept}", "/")
        view.env |= {name: text.format(*targets, root=self._root) for name, text in row.env.items()}

    def _add_cache(
        self, view: View, row: Toolchain, cache: Cache, place: Place, projects: list[str]
    ) -> bool:
        """Returns whether the tool may be sent there."""
        if holds(str(self._root), place.source):
            return True  # It shows as part of the workspace.
        if self._unfit(place.source):
            return False
        for project, name in _children(place.source, cache.child, projects):
            source = realpath(f"{place.source}/{name}")
            target = os.path.normpath(f"{place.target}/{name}")
            slot = view.slot(target)
            # Where the user has none, the jail's home does just as well at storing what is written.
            if os.path.isdir(source) or not cache.stored or place.variable:
                view.caches.append(ShownCache(row, cache, source, target, slot, project))
            if name:
                view.readable += guessed(self._root, base_interpreter(source))
        return True

    def _unfit(self, folder: str) -> str | None:
        """Why a folder cannot be shown as a cache."""
        real = realpath(folder)
        stores = str(self._layer_store.store.path.parent)
        held = {
            self.home: "your home folder",
            str(self._root): "the workspace",
            stores: "the store",
        }
        for path, name in held.items():
            if holds(real, path):
                return f"holds {name}"
        if real in ("/tmp", "/var/tmp") or any(
            holds(p, real) for p in (stores, "/proc", "/dev", "/sys")
        ):
            return "a jail has to have its own of"
        return "is not a folder" if os.path.exists(real) and not os.path.isdir(real) else None

    def _mirrors(self, text: str, folder: str) -> list[str]:
        names = (url or path.strip() for url, path in re.findall(_MIRROR, text))
        # cargo, which alone takes a relative path, starts it beside the folder of its file.
        paths = (os.path.join(os.path.dirname(folder), os.path.expanduser(name)) for name in names)
        return guessed(self._root, paths)

    def _settle(self, view: View, snapshot: Snapshot) -> None:
        """Drop the caches that lie in another, or that the run has put something in place of."""
        view.readable = outermost(view.readable)
        layers = snapshot.tree(PRIVATE).layers
        areas = [os.path.normpath(self._root / t.area) for t in snapshot.trees if t.area != PRIVATE]
        caches, view.caches = sorted(view.caches, key=lambda shown: shown.target), []
        for shown in caches:
            said = self._layer_store.history(layers, shown.slot) if layers else []
            taken = (*areas, *(each.target for each in view.caches))
            if all(entry.kind == "folder" for entry in said) and not (
                any(holds(path, shown.target) for path in taken)
                or any(holds(shown.source, area) for area in areas)
            ):
                view.caches.append(shown)

    def _cover_secrets(self, view: View) -> None:
        """A folder of programs can hold credentials too, whether or not this run uses them."""
        folders = (*view.readable, *(each.source for each in view.caches))
        within = tuple(f"{folder}/" for folder in folders)
        for row in self._rows:
            for path in map(self._expand, row.secrets):
                if os.access(path, os.F_OK) and (real := realpath(path)).startswith(within):
                    view.secrets[real] = b""
            for config in row.configs:
                path = self._expand(config.path)
                if os.access(path, os.F_OK) and (real := realpath(path)).startswith(within):
                    view.secrets |= _stand_in(real, config)

    def _expand(self, template: str) -> str:
        return expand(template, self._variables, self.home)


def _read(path: str) -> str:
    """Configuration is often a link into a folder of dotfiles."""
    data = read_small(realpath(path)) if os.path.exists(path) else None
    return (data or b"").decode("utf-8-sig", "replace")


def _stand_in(path: str, config: Config) -> dict[str, bytes]:
    text = _read(path)
    if credentials.holds_only_what_stays(text, config):
        return {}
    return {path: credentials.without_credentials(text, config).encode()}


def _settings_in(text: str, keys: Mapping[str, str]) -> dict[str, str]:
    """The values that configuration gives to these keys, by the variable that means the same."""
    found = {}
    for variable, key in keys.items() if text else ():
        if match := re.search(rf'(?m)^\s*<?{re.escape(key)}\s*[=:>]\s*"?([^"<\n]+)', text):
            found[variable] = match[1].strip().replace("${user.home}", "~")
    return found


def _children(folder: str, pattern: str, projects: list[str]) -> Iterator[tuple[str, str]]:
    if not pattern:
        yield "", ""
        return
    with suppress(OSError):
        names = sorted(os.listdir(folder))
        for project in projects:
            wanted = pattern.format(hash=re.escape(path_hash(project)))
            yield from ((project, name) for name in names if re.fullmatch(wanted, name))
