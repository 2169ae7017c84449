"""Showing the user's toolchains on `clone`, in the home folder of a work folder.

Configuration is copied in. A cache is a link to a farm, which lies outside every area, so no step
walks or stores it. A stored cache is part of the private area, as an ignored folder is of the
workspace, with links in place of what never changes.

Some builds record where their downloads lie, and would start over at another path. Such a tool is
given the user's own path. A run that can download nothing simply reads what is there. In any other
the broker leads that path to the private area, which is slower.
"""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from shepherd_ls.runtime.jail.clone import redirection
from shepherd_ls.runtime.jail.clone.link_farm import LinkFarm, has_same_names
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.jail.limits import CACHES
from shepherd_ls.runtime.jail.toolchains.places import locate, split
from shepherd_ls.runtime.jail.toolchains.recognition import is_wrapper
from shepherd_ls.runtime.jail.toolchains.row import Toolchain
from shepherd_ls.runtime.jail.toolchains.selection import Toolchains
from shepherd_ls.runtime.jail.toolchains.table import TABLE
from shepherd_ls.runtime.jail.toolchains.view import ShownCache, View, path_hash
from shepherd_ls.runtime.layers import disk
from shepherd_ls.runtime.layers.snapshot import PRIVATE, Entry, Snapshot, child
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import digest


@dataclass
class Originals:
    """The user's files that the private area holds copies of, by their path in it."""

    places: dict[str, tuple[str, str]] = field(default_factory=dict)
    """Each with its real path, and the pattern of what is linked and not copied."""

    def real(self, path: str) -> str:
        top = next(each for each in self.places if holds(each, path))
        return self.places[top][0] + path[len(top) :]

    def under(
        self, top: str, said: Mapping[str, Entry]
    ) -> Iterator[tuple[str, tuple[int, bytes | str | disk.Stamp]]]:
        """The mode and origin of a path and all below it, but for what the layers have replaced."""
        started, pending = time.time_ns(), [top]
        slot = next(each for each in self.places if holds(each, top))
        linked = re.compile(self.places[slot][1], re.DOTALL)
        if os.path.realpath(above := os.path.dirname(self.real(top))) != above:
            return
        for path in pending:
            if path in said and said[path].kind != "folder":
                continue
            with suppress(OSError):
                status = os.lstat(real := self.real(path))
                if path not in said and path != slot and linked.fullmatch(path[len(slot) + 1 :]):
                    yield path, (stat.S_IFLNK | 0o777, os.fsencode(real))
                elif stat.S_ISDIR(status.st_mode):
                    yield path, (status.st_mode, "")
                    pending += (child(path, name) for name in os.listdir(real))
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    yield path, (status.st_mode, disk.trusted(disk.stamp(status), started))


@dataclass
class Layout:
    """A view, in the terms of one work folder."""

    view: View
    links: dict[str, str] = field(default_factory=dict)
    originals: Originals = field(default_factory=Originals)
    farms: dict[str, LinkFarm] = field(default_factory=dict)
    """By the path at which the user has the cache."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """For a cache that the home folder's own spelling does not lead to, its path in the jail."""
    files: dict[str, bytes] = field(default_factory=dict)
    readable: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    read_only: dict[str, str] = field(default_factory=dict)
    """The folders that tools use where they are, each with its toolchain's name."""
    told: list[str] = field(default_factory=list)
    is_redirected: bool = False
    """Whether a tool will use a path of the user's that the broker has to lead to our own."""

    def outer(self) -> dict[str, str]:
        """The user's path for each of the layout's own."""
        farms = {farm.path: target for target, farm in self.farms.items()}
        return farms | {ours: target for target, ours in self.elsewhere.items()}


class Home:
    def __init__(self, layer_store: LayerStore, toolchains: Toolchains, *, online: bool) -> None:
        self._layer_store = layer_store
        self._toolchains = toolchains
        self._may_read_in_place = not online
        self._has_failed = False
        self._repaired: dict[str, dict[str, disk.Stamp]] = {}
        self._had_new_names = False

    def may_have_linked(self) -> bool:
        """Whether a command has made a name in a cache, which could have been a hard link."""
        return self._had_new_names or not all(map(has_same_names, self._repaired.values()))

    def forget_writes(self) -> None:
        self._had_new_names = self.may_have_linked()
        self._repaired.clear()

    def lay_out(self, snapshot: Snapshot, folder: str, own: str, tmp: str) -> Layout:
        """`own` and `tmp` are the private area and its `tmp`, as the jail spells them."""
        view = self._toolchains.view(snapshot)
        layout = Layout(view, readable=[each.source for each in view.configs if each.harmless])
        # The work folder lies in the real home, where such a tool would meet a file that is shut.
        layout.is_redirected = any(c.config.found_above and not c.harmless for c in view.configs)
        for name, path in view.moved.items():
            is_private = any(holds(path, shown.target) for shown in view.caches)
            if is_private or any(holds(path, file) for file in view.files):
                layout.env[name] = f"{own}/{view.slot(path)}"
        names = {"home": f"{own}/home", "tmp": tmp, "top": f"{folder}/fs"}
        for row in TABLE:  # Any script may start a tool, and it would get lost without these.
            for name, text in row.clone_env.items():
                layout.env[name] = text.format(given=self._toolchains.given(name), **names).strip()
        for row in view.rows:
            calls = self._toolchains.calls
            if row.told and any(name in row.commands or is_wrapper(name) for name, _ in calls):
                layout.told += row.told
                layout.is_redirected = True
            if row.recorded:
                self._keep_spelling(layout, row, snapshot)
        for shown in view.caches:
            self._add_cache(layout, shown, folder, own)
        return layout

    def finish(self, layout: Layout, folder: str, inward: Callable[[bytes], bytes]) -> None:
        """Add what needs the spelling, which itself depends on the rest of the layout."""
        view = layout.view
        given = {
            name: os.fsdecode(inward(os.fsencode(text)))
            for name, text in (view.moved | view.env).items()
        }
        layout.env = given | layout.env
        for target, text in view.files.items():
            if view.is_cached(target) or target in view.secrets:
                continue
            respelled = inward(text)
            for project in {shown.project for shown in view.caches} - {""}:
                old, new = (path_hash(each + project).encode() for each in ("", f"{folder}/fs"))
                respelled = respelled.replace(old, new)
            if target in view.pointers:
                layout.files[f"{folder}/fs{target}"] = respelled
                layout.readable.append(f"{folder}/fs{target}")
                continue
            # Named by content, so that an unchanged file is not copied again.
            path = f"{folder}/{CACHES}/file-{digest(respelled)[:24]}"
            layout.files[path] = respelled
            layout.originals.places[view.slot(target)] = (path, "")

    def furnish(self, layout: Layout) -> None:
        """Make on disk what the layout's links and copies come from."""
        for farm in layout.farms.values():
            if farm.path not in self._repaired:
                self._repaired[farm.path] = farm.repair()
        for path, text in layout.files.items():
            if disk.read_small(path) != text:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with open(path, "wb") as file:
                    file.write(text)

    def after_failure(self, layout: Layout, output: bytes, as_shown: bytes) -> str | None:
        """The next command gets all that was saved on. If that was the cause, say so.

        `as_shown` is the output with the user's paths.
        """
        self._has_failed = True
        for place, name in layout.read_only.items():
            if _was_refused(place, output):
                self._may_read_in_place = False
                return (
                    f"{name} tried to write to {place}, which this run could only read. Later "
                    "commands of the run get a copy, so run it again; or run it once outside."
                )
        for shown in layout.view.caches:
            if shown.row.clone_cure and _was_refused(shown.target, as_shown):
                cause = f"This jail can read what you have in {shown.target}, but not change it."
                return f"{cause} {shown.row.clone_cure}"
        return None

    def _add_cache(self, layout: Layout, shown: ShownCache, folder: str, own: str) -> None:
        cache = shown.cache
        if cache.linked or not cache.stored:
            layout.readable.append(shown.source)
        if any(holds(place, shown.target) for place in layout.read_only):
            layout.links[shown.slot] = shown.source
            return
        if shown.slot != f"home{shown.target.removeprefix(layout.view.home)}":
            layout.elsewhere[shown.target] = f"{own}/{shown.slot}"
        if cache.stored:
            layout.originals.places[shown.slot] = (shown.source, cache.linked)
        else:
            source = shown.source if self._is_needed(shown) else None
            name = digest(os.fsencode(f"{shown.target}\0{source}"))[:16]
            farm = LinkFarm(f"{folder}/{CACHES}/{name}", source, cache)
            layout.farms[shown.target], layout.links[shown.slot] = farm, farm.path
        if shown.project:  # Its tool looks for it under the hash of the work folder's path.
            old, new = (path_hash(each + shown.project) for each in ("", f"{folder}/fs"))
            layout.links[shown.slot.replace(old, new)] = f"{own}/{shown.slot}"

    def _is_needed(self, shown: ShownCache) -> bool:
        if self._has_failed or not (pattern := shown.cache.needed_by):
            return True
        calls = self._toolchains.calls
        return any(is_wrapper(call[0]) or re.fullmatch(pattern, " ".join(call)) for call in calls)

    def _keep_spelling(self, layout: Layout, row: Toolchain, snapshot: Snapshot) -> None:
        """Set the row's recorded variable as the user has it, if this run can do with that."""
        view = layout.view
        template = next(c.path for c in row.caches if split(c.path)[0] == row.recorded)
        usual = locate(template.removesuffix(split(template)[2]), {}, view.home).source
        place = view.moved.get(row.recorded, usual)
        caches = [each for each in view.caches if each.row is row and holds(place, each.target)]
        exists = any(os.path.isdir(each.source) for each in caches)
        if not (exists or layout.is_redirected):
            return
        layers = snapshot.tree(PRIVATE).layers
        added = any(self._layer_store.history(layers, each.slot) for each in caches)
        closed = any(holds(place, each.source) and not each.harmless for each in view.configs)
        if exists and self._may_read_in_place and not (added or closed):
            layout.read_only[place] = row.name
        elif redirection.POSSIBLE and (view.is_own(place) or not closed):
            layout.is_redirected = True
        else:
            return
        layout.env[row.recorded] = place


def _was_refused(folder: str, output: bytes) -> bool:
    path, refusal = re.escape(os.fsencode(folder)) + b"/", b"(permission denied|not permitted)"
    either = b"(?is)%s.{0,400}%s|%s.{0,400}%s" % (path, refusal, refusal, path)
    return re.search(either, output) is not None
