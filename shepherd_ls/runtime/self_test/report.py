"""Running the self-test, and a report of it that the user can pass on."""

from __future__ import annotations

import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from shepherd_ls.runtime.errors import ShepherdError
from shepherd_ls.runtime.self_test.check import Check
from shepherd_ls.runtime.self_test.refusals import check_refusals
from shepherd_ls.runtime.self_test.tools import check_tools
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import remove_tree, store_home


def self_test(
    examined: dict[str, Any], settings: Settings, progress: Callable[[str], None]
) -> dict[str, Any]:
    """Plain data, on each backend that `examine` found to work and the settings allow."""
    backends = []
    for each in examined["backends"]:
        if settings.backend in ("auto", each["name"]):
            checks = _check(each["name"], settings, progress) if each["works"] else {}
            problem = each["problem"] and _anonymous(each["problem"])
            backends.append({"name": each["name"], "problem": problem, "checks": checks})
    found = [c for each in backends for group in each["checks"].values() for c in group]
    return {
        "ok": bool(found) and all(check["outcome"] != "failed" for check in found),
        "python": f"{platform.python_implementation()} {platform.python_version()}",
        "system": examined["system"],
        "machine": platform.machine(),
        "root": os.geteuid() == 0,
        "landlock": examined["landlock"],
        "backends": backends,
        "problems": [] if found else list(map(_anonymous, examined["problems"])),
    }


def _check(
    backend: Literal["overlay", "clone"], settings: Settings, progress: Callable[[str], None]
) -> dict[str, list[dict[str, str]]]:
    # Beside the real stores, since their file system and their path are part of what is tried.
    stores = Path(tempfile.mkdtemp(prefix="doctor-", dir=store_home()))
    groups: dict[str, Callable[[], Iterable[Check]]] = {
        "refusals": lambda: check_refusals(backend, stores),
        "tools": lambda: check_tools(replace(settings, backend=backend, network=()), stores),
    }
    if backend == "clone" and sys.platform == "linux":
        groups["refusals, with paths redirected"] = lambda: check_refusals(
            backend, stores, redirected=True
        )
    done: dict[str, list[Check]] = {}
    try:
        for name, group in sorted(groups.items()):
            progress(f"Trying {backend}: {name}")
            checks = done[name] = []
            try:
                for check in group():
                    checks.append(check)
                    progress(f"Trying {backend}: {name}, {len(checks)} done")
            except (ShepherdError, OSError) as error:
                checks.append(Check("the checks themselves", "failed", str(error)))
    finally:
        remove_tree(stores)
    return {
        name: [check._replace(detail=_anonymous(check.detail))._asdict() for check in checks]
        for name, checks in done.items()
    }


def _anonymous(text: str) -> str:
    """A report is made to be published, and the home folder's path tells who the user is."""
    home = os.path.realpath(Path.home())
    return text if home == "/" else re.sub(re.escape(home) + r"(?![\w-])", "~", text)
