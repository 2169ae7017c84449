"""Binding a task's repository parameters to folders, which turns its grants into a policy."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.errors import ConsentNeeded, UsageError
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.layers.disk import as_stored
from shepherd_ls.runtime.layers.snapshot import WORKSPACE, inside
from shepherd_ls.runtime.settings import config_home
from shepherd_ls.runtime.store import store_home
from shepherd_ls.runtime.tasks.signature import TaskInfo


def bind(
    root: Path, info: TaskInfo, bindings: Mapping[str, object]
) -> tuple[dict[str, str], Policy]:
    """Each repository's folder, relative to the workspace, and all that the task may do."""
    for name, given in bindings.items():
        check_folder(root, info, name, given)
    folders = {
        name: _folder(root, name, bindings.get(name, info.default_folder(name)))
        for name in info.grants
    }
    wide = needing_consent(root, info, bindings)
    if wide and not trust.is_trusted(root, info.path or "", info.data):
        raise ConsentNeeded(
            f"Task {info.name} in {info.path} reaches {', '.join(wide)}, which needs your consent. "
            + trust.CURE
        )
    writable, readonly, hidden, hosts = set(), set(), set(), set[str]()
    for name, grant in info.grants.items():
        folder = folders[name]
        for path in grant.writable:
            if inside(folder, real := _relative(root, root / folder / path)) is None:
                raise UsageError(
                    f"The writable path {path} of {name} is a link that leaves {folder}. "
                    "Grant the folder that it points to."
                )
            writable.add(real)
        if "." not in grant.writable:
            readonly.add(folder)
        hidden |= {_relative(root, root / folder / path) for path in grant.hidden}
        hosts.update(grant.hosts)
    for folder in writable & readonly:
        raise UsageError(
            f"Task {info.name} would have {folder} both read-only and writable. "
            "Bind its repositories to different folders."
        )
    areas = (WORKSPACE, *folders.values())
    return folders, Policy(
        writable=tuple(sorted(writable)),
        readonly=tuple(sorted(readonly - {WORKSPACE})),
        hidden=tuple(sorted(p for p in hidden if any(inside(a, p) is not None for a in areas))),
        hosts=tuple(sorted(hosts)),
    )


def check_folder(root: Path, info: TaskInfo, name: str, given: object) -> None:
    if name not in info.grants:
        cure = f"Use {', '.join(info.grants)}." if info.grants else "It takes none."
        raise UsageError(f"Task {info.name} has no repository named {name!r}. {cure}")
    _folder(root, name, given)


def needing_consent(root: Path, info: TaskInfo, bindings: Mapping[str, object]) -> list[str]:
    """A folder that the caller names is the caller's own choice, not the project's."""
    return reach(root, info, skip=bindings) if info.origin == "project" else []


def reach(root: Path, info: TaskInfo, skip: Mapping[str, object] | None = None) -> list[str]:
    """The folders outside the workspace and the hosts that a task asks for by itself."""
    found = []
    for name, grant in info.grants.items():
        folder = _relative(root, root / os.path.expanduser(info.default_folder(name)))
        if name not in (skip or {}) and inside(WORKSPACE, folder) is None:
            found.append(f"{folder} ({'writable' if grant.writable else 'read-only'})")
        found += grant.hosts
    return found


def _relative(root: Path, path: Path) -> str:
    return os.path.relpath(as_stored(os.path.realpath(path)), as_stored(str(root)))


def _folder(root: Path, name: str, given: object) -> str:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given) or "\0" in str(given):
        raise UsageError(f"Cannot bind {name} to {given!r}. Give a folder's path.")
    real = Path(os.path.realpath(root / os.path.expanduser(given)))
    if not os.path.isdir(real):
        raise UsageError(
            f"Cannot bind {name}: {real} is not a folder. Name one with --bind {name}=DIR."
        )
    real, root = Path(as_stored(str(real))), Path(as_stored(str(root)))
    if real != root and (reason := _forbidden(root, real)):
        raise UsageError(f"Cannot bind {name} to {real}: it {reason}. Name a project's folder.")
    return _relative(root, real)


def _forbidden(root: Path, folder: Path) -> str | None:
    if Path.home().resolve().is_relative_to(folder):
        return "holds your whole home folder"
    if root.is_relative_to(folder):
        return "holds the workspace"
    for what, own in (("the store", store_home()), ("your settings", config_home().resolve())):
        if folder.is_relative_to(own) or own.is_relative_to(folder):
            return f"overlaps {what}"
    return None
