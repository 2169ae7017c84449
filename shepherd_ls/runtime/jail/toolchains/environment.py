"""The variables that a jailed command starts with. Nothing passes unless it is listed."""

from __future__ import annotations

import os
from pathlib import Path

from shepherd_ls.runtime.jail.toolchains.table import TABLE
from shepherd_ls.runtime.settings import Settings

_PASSED = (
    *("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"),
    *("DEVELOPER_DIR", "SDKROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *(name for row in TABLE for name in row.selectors),
)
_GIT_CONFIG = {
    # A frozen copy has new inodes and ctimes; without these, `git status` rehashes every file.
    "core.checkStat": "minimal",
    "core.trustctime": "false",
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "safe.directory": "*",
    "commit.gpgsign": "false",
    "user.name": "Agent",
    "user.email": "agent@localhost",
}


def environment(root: Path, settings: Settings) -> dict[str, str]:
    env = {
        "HOME": os.path.realpath(Path.home()),
        "PATH": _search_path(root),
        "LANG": "C.UTF-8",
        "TMPDIR": "/tmp",
        "TERM": "dumb",
        "PAGER": "cat",
        **{name: value for row in TABLE for name, value in row.quiet.items()},
        "GIT_PAGER": "cat",
        "GIT_EDITOR": "true",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",  # Or every `git status` would put an index in a layer.
        "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
        "GIT_CONFIG_COUNT": str(len(_GIT_CONFIG)),
    }
    for number, (key, value) in enumerate(_GIT_CONFIG.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    env |= {name: os.environ[name] for name in (*_PASSED, *settings.pass_env) if name in os.environ}
    return env | settings.env


def _search_path(root: Path) -> str:
    """The user's, after the project's own tools: an editor rarely has those activated."""
    own = [f"{root}/{name}" for row in TABLE for name in row.project_programs]
    users = os.environ.get("PATH", os.defpath).split(":")
    folders = [*filter(os.path.isdir, own), *filter(os.path.isabs, users), "/usr/bin", "/bin"]
    return ":".join(dict.fromkeys(folders))
