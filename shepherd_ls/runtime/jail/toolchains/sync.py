"""What the user has to run after accepting a change to a manifest."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from shepherd_ls.runtime.jail.toolchains.custom import all_rows
from shepherd_ls.runtime.jail.toolchains.row import Sync
from shepherd_ls.runtime.settings import Settings


def sync_advice(root: Path, paths: Iterable[str], settings: Settings | None = None) -> list[str]:
    """Shell commands to run in the workspace, given the paths that were just written there.

    A tool that fetches what it lacks at its next build, as cargo and Go do, needs none.
    """
    commands = []
    for path in sorted(map(PurePosixPath, paths)):
        for sync in (row.sync for row in all_rows(settings or Settings()) if row.sync):
            if (folder := _folder_to_sync(root, path, sync)) is not None:
                command = sync.command.format(file=shlex.quote(path.name))
                place = shlex.quote(f"./{folder}" if str(folder)[0] == "-" else str(folder))
                commands.append(f"(cd {place} && {command})" if folder.parts else command)
                break
    return list(dict.fromkeys(commands))


def _folder_to_sync(root: Path, path: PurePosixPath, sync: Sync) -> PurePosixPath | None:
    if not re.fullmatch(sync.manifests, path.name) or not (root / path).is_file():
        return None
    if not sync.lock:
        return path.parent
    return next((folder for folder in path.parents if (root / folder / sync.lock).is_file()), None)
