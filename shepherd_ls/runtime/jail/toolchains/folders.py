"""Which folders of the host a jail may read: the system and the user's tools, nothing else."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from shepherd_ls.runtime.jail.launcher.kernel.linux import realpath
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.jail.toolchains import apple
from shepherd_ls.runtime.layers.disk import read_small
from shepherd_ls.runtime.layers.snapshot import parents

SYSTEM = (
    *("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"),
    *("/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew"),
)
_KEY_FOLDERS = ("/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt")
_SERVICE_DATA = ("/opt/homebrew/var", "/opt/local/var", "/home/linuxbrew/.linuxbrew/var")
"""Where Homebrew and MacPorts keep the databases and logs of the user's services."""

_PARTS_OF_A_PREFIX = ("bin", "lib", "lib64", "libexec", "include")


def toolchain(root: Path, programs: Iterable[str], asked: Iterable[str]) -> list[str]:
    """Existing paths, outermost only, as they are spelled and as they really are."""
    found = (*programs, *_discover(os.environ.get("PATH", "")), *_project_interpreter(root))
    named = _resolved(tuple(os.path.expanduser(path) for path in asked))
    system = (p for p in (*SYSTEM, *apple.developer_tools().readable) if os.access(p, os.F_OK))
    return outermost((*system, *guessed(root, found), *(path for path, _ in named)))


def guessed(root: Path, paths: Iterable[str]) -> list[str]:
    """A folder that was only guessed must not bring the user's other files with it."""
    if not (pairs := _resolved(tuple(dict.fromkeys(paths)))):
        return []
    holders, workspace = _holders(home(), str(root)), f"{root}/"
    return [path for path, real in pairs if real not in holders and not real.startswith(workspace)]


def home() -> str:
    return realpath(os.path.expanduser("~"))


@lru_cache(maxsize=8)
def _holders(*private: str) -> set[str]:
    private += ("/tmp", "/var/tmp", "/run", "/proc", "/dev", "/sys")
    return {"/", *private, *(way for path in private for way in parents(path))}


def outermost(paths: Iterable[str]) -> list[str]:
    found: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not (found and holds(found[-1], path)):
            found.append(path)
    return found


@lru_cache(maxsize=1)
def system_secrets() -> tuple[str, ...]:
    """What lies among the programs and is private."""
    found = [*_SERVICE_DATA, *(["/usr/local/var"] if sys.platform == "darwin" else [])]
    if os.geteuid() == 0:  # Such a jail is the owner of what only its owner may read.
        found += (path for path in _KEY_FOLDERS if os.path.realpath(path) == path)
        for entry in os.scandir("/etc"):
            status = entry.stat(follow_symlinks=False)
            if status.st_size and not status.st_mode & stat.S_IROTH:
                found.append(entry.path)
    return tuple(sorted(set(filter(os.path.exists, found))))


def _resolved(paths: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs: list[tuple[str, str]] = []
    for path in paths:
        if path.startswith("/") and os.access(path, os.F_OK):
            real = realpath(path)
            pairs += {(os.path.normpath(path), real), (real, real)}
    return pairs


@lru_cache(maxsize=8)
def _discover(search_path: str) -> tuple[str, ...]:
    found = {sys.prefix, sys.base_prefix}
    for folder in {
        os.path.normpath(each) for each in search_path.split(":") if os.path.isabs(each)
    }:
        found.update(_installation(folder))
        if folder not in ("/bin", "/sbin", "/usr/bin", "/usr/sbin") and os.path.isdir(folder):
            for target in _link_targets(folder):
                found.update(_installation(target))
    return tuple(path for path in found if path in SYSTEM or not path.startswith("/usr/"))


def _link_targets(folder: str) -> set[str]:
    """The `bin` folders that a folder of links leads to."""
    try:
        with os.scandir(folder) as entries:
            links = [os.readlink(entry) for entry in entries if entry.is_symlink()]
    except OSError:
        return set()
    targets = {os.path.normpath(os.path.join(folder, os.path.dirname(link))) for link in links}
    return {target for target in targets - {folder} if target.endswith("/bin")}


def _installation(folder: str) -> Iterator[str]:
    """A folder of programs, with what they need around them."""
    yield folder
    prefix = os.path.dirname(folder)
    if match := re.match(r"/opt/[^/]+", folder):
        yield match[0]
    elif os.path.isfile(f"{prefix}/pyvenv.cfg"):
        yield prefix
        yield from base_interpreter(prefix)
    elif os.path.isdir(f"{prefix}/conda-meta"):
        yield prefix
    elif folder.endswith("/bin") and prefix != "/":
        yield from (f"{prefix}/{part}" for part in _PARTS_OF_A_PREFIX)


def _project_interpreter(root: Path) -> Iterator[str]:
    for name in (".venv", "venv", "env"):
        yield from base_interpreter(f"{root}/{name}")


def base_interpreter(environment: str) -> Iterator[str]:
    config = os.fsdecode(read_small(f"{environment}/pyvenv.cfg") or b"")
    match = re.search(r"^home\s*=\s*(/[^\0\n]*)/bin\s*$", config, re.MULTILINE)
    # The file is the project's word, so it may only lead to a real Python.
    if match and any(
        os.access(f"{match[1]}/bin/{name}", os.X_OK) for name in ("python3", "python")
    ):
        yield from (f"{match[1]}/{part}" for part in _PARTS_OF_A_PREFIX)
