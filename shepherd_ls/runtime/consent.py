"""What each of a project's files asks the user to consent to, in words. None of them is run."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from shepherd_ls.runtime import host_code, trust
from shepherd_ls.runtime.settings import PROJECT_FILE, needing_consent
from shepherd_ls.runtime.tasks.binding import reach
from shepherd_ls.runtime.tasks.discovery import is_tasks_file, read_tasks


class FileConsent(TypedDict):
    path: str
    trusted: bool
    asks: list[str]


def described(root: Path, files: Mapping[str, bytes]) -> list[FileConsent]:
    return [
        {
            "path": path,
            "trusted": trust.is_trusted(root, path, data),
            "asks": _asked(root, path, data),
        }
        for path, data in files.items()
    ]


def _asked(root: Path, path: str, data: bytes) -> list[str]:
    """What a file would be allowed to do."""
    if path == PROJECT_FILE:
        settings = needing_consent(root, data)
        servers = settings.pop("mcp", {}).items()
        return [f"sets {key} = {json.dumps(value)}" for key, value in settings.items()] + [
            f"uses the MCP server {name} outside the jail, with all your rights: "
            + json.dumps({key: value for key, value in vars(server).items() if value})
            for name, server in servers
        ]
    if path == host_code.PROJECT_FILE:
        return ["runs on this machine, outside the jail, with all your rights"]
    if not is_tasks_file(root, path):
        return []
    return [
        f"task {info.name} reaches {', '.join(wide)}"
        for info in read_tasks(data, root / path, "project")
        if (wide := reach(root, info))
    ]
