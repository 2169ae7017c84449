"""The rows that the user's settings add to the table."""

from __future__ import annotations

import re
from collections.abc import Mapping

from shepherd_ls.runtime.jail.toolchains.row import Cache, Config, Sync, Syntax, Toolchain
from shepherd_ls.runtime.jail.toolchains.table import TABLE
from shepherd_ls.runtime.settings import Settings, ToolchainColumn


def all_rows(settings: Settings) -> tuple[Toolchain, ...]:
    """The user's rows come first, so that their advice wins."""
    rows = [_row(name, columns) for name, columns in settings.toolchains.items()]
    if settings.caches:
        rows.append(_row("Your caches", {"caches": settings.caches}))
    return (*rows, *TABLE)


def _row(name: str, columns: Mapping[ToolchainColumn, tuple[str, ...]]) -> Toolchain:
    markers, commands = columns.get("markers", ()), columns.get("commands", ())
    sync = None
    if words := columns.get("sync"):
        import shlex

        command = shlex.join(words).replace("{", "{{").replace("}", "}}")
        sync = Sync(command, "|".join(map(re.escape, markers)))
    return Toolchain(
        name,
        programs=columns.get("programs", ()),
        markers=markers,
        commands=commands,
        installed=() if markers or commands else ("/",),
        caches=tuple(map(Cache, columns.get("caches", ()))),
        configs=tuple(Config(path, _syntax(path)) for path in columns.get("configs", ())),
        sync=sync,
    )


def _syntax(path: str) -> Syntax:
    return "toml" if path.endswith(".toml") else "xml" if path.endswith(".xml") else "lines"
