"""The variables that a jailed command starts with. Nothing passes unless it is listed."""

from __future__ import annotations

import os
from pathlib import Path

from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.toolchains import apple, git
from shepherd_ls.runtime.jail.toolchains.folders import home
from shepherd_ls.runtime.jail.toolchains.table import TABLE
from shepherd_ls.runtime.settings import Settings

_PASSED = (
    *("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"),
    *("DEVELOPER_DIR", "SDKROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE"),
    *(name for row in TABLE for name in row.selectors),
)


def environment(root: Path, settings: Settings, policy: Policy) -> dict[str, str]:
    env = {
        "HOME": home(),
        "PATH": _search_path(root),
        "LANG": "C.UTF-8",
        "TMPDIR": "/tmp",
        "TERM": "dumb",
        "PAGER": "cat",
        **{name: value for row in TABLE for name, value in row.quiet.items()},
        **git.variables(writable=policy.allows_write(".git")),
    }
    if sdk := apple.developer_tools().sdk:
        env["SDKROOT"] = sdk
    env |= {name: os.environ[name] for name in (*_PASSED, *settings.pass_env) if name in os.environ}
    return env | settings.env


def _search_path(root: Path) -> str:
    """The user's, after the project's own tools: an editor rarely has those activated."""
    own = [f"{root}/{name}" for row in TABLE for name in row.project_programs]
    users = os.environ.get("PATH", os.defpath).split(":")
    folders = [*filter(os.path.isdir, own), *filter(os.path.isabs, users), "/usr/bin", "/bin"]
    stubs = folders.index("/usr/bin")
    folders[stubs:stubs] = apple.developer_tools().programs
    return ":".join(dict.fromkeys(folders))
