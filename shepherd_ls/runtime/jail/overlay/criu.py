"""Finding the CRIU that a cell may run."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from shepherd_ls.runtime.jail.launcher.criu.images import Unfit
from shepherd_ls.runtime.jail.launcher.rights import holds
from shepherd_ls.runtime.settings import Settings


def find_criu(settings: Settings, root: Path) -> str:
    if settings.criu == "off":
        raise Unfit("The `criu` setting is off")
    # Distributions put it in `sbin`, which is not on an ordinary user's PATH.
    folders = f"{os.environ.get('PATH', '')}:/usr/local/sbin:/usr/sbin"
    found = shutil.which(settings.criu or "criu", path=folders)
    if found is None and settings.criu:
        raise Unfit(f"The `criu` setting names {settings.criu}, which is not a program")
    if found is None:
        raise Unfit("CRIU is not installed")
    path = os.path.realpath(found)
    if holds(str(root), path):  # It runs with capabilities, so no agent may be able to change it.
        raise Unfit(f"{path} lies in the workspace. Install CRIU outside it")
    return path
