"""opencode, which speaks ACP itself."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from shepherd_ls.runtime.agents.personal import users_choices
from shepherd_ls.runtime.agents.profile import PATIENCE_MS, SCRATCH, Profile, Role, Setting

_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
_TIMEOUTS = ("headerTimeout", "chunkTimeout")
_DATA = ".local/share/opencode"


class Opencode(Profile):
    title = "opencode"
    package = "opencode-ai"
    version = "1.19.5"
    hosts = (
        *("chatgpt.com", "auth.openai.com", "api.openai.com", "api.anthropic.com", "opencode.ai"),
        *("api.githubcopilot.com", "api.github.com", "openrouter.ai"),
    )
    login_file = "opencode/auth.json"
    state = (_DATA,)
    instructions = ".config/opencode/AGENTS.md"
    personal = (
        *(f".config/opencode/{n}{s}" for n in ("skill", "agent", "command") for s in ("", "s")),
        *(".claude/skills", ".agents/skills"),
    )
    session_header = "x-session-affinity"
    asks_first = False  # It can, but its sub-agents then hang.

    def command(self, node: Path, modules: Path) -> list[str]:
        return [*self.program(node, modules), "acp"]

    def program(self, node: Path, modules: Path) -> list[str]:
        """Its install script would only choose among these, and no script of a package is run."""
        builds = sorted(modules.glob("opencode-*/bin/opencode"), key=_preference)
        return [str(builds[0] if builds else modules / ".bin/opencode")]

    def sign_in(self, folder: Path) -> tuple[list[str], dict[str, str]]:
        places = (f"XDG_{each}_HOME" for each in ("DATA", "CONFIG", "CACHE", "STATE"))
        quiet = {"OPENCODE_DISABLE_AUTOUPDATE": "1"}
        return ["auth", "login"], quiet | dict.fromkeys(places, str(folder))

    def moving(self, folder: str) -> list[str]:
        """Else loading one would hang."""
        return [
            "db",
            f"UPDATE session SET directory = CAST(x'{os.fsencode(folder).hex()}' AS TEXT)",
        ]

    def users_model(self) -> str | None:
        return self._choices().get("model")

    def variables(self, setting: Setting) -> dict[str, str]:
        config: dict[str, Any] = {
            **self._choices(),
            **({"model": setting.model} if setting.model else {}),
            "snapshot": False,
            "share": "disabled",
            "permission": "allow",
            "experimental": {"mcp_timeout": PATIENCE_MS},
        }
        off: tuple[str, ...] = _OFF
        if not setting.login:
            off = (*_OFF, "DEFAULT_PLUGINS")  # Those are its ways of signing in.
            config["enabled_providers"] = list(setting.urls)
            options = {"apiKey": setting.token, **dict.fromkeys(_TIMEOUTS, PATIENCE_MS)}
            config["provider"] = {
                api: {"options": {"baseURL": _versioned(url), **options}}
                for api, url in setting.urls.items()
            }
        return {f"OPENCODE_DISABLE_{each}": "1" for each in off} | {
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            "npm_config_offline": "true",
            "BUN_TMPDIR": f"{setting.home}/{SCRATCH}",  # It unpacks 13 MB of libraries there.
        }

    def files(self, setting: Setting) -> dict[str, str | Path]:
        scratch = Path(setting.home, SCRATCH)
        links: dict[str, str | Path] = {f"{_DATA}/log": scratch}
        if setting.login:
            links[f"{_DATA}/auth.json"] = setting.login / self.login_file
        return links

    def first_files(self) -> dict[str, bytes]:
        """An empty database with the smallest pages.

        Each step stores its write-ahead log, which grows to a thousand pages of whatever size.
        """
        with closing(sqlite3.connect(":memory:")) as database:
            database.executescript("PRAGMA page_size = 512; PRAGMA user_version = 0")
            name = f"{_DATA}/opencode.db"
            return {name: database.serialize(), f"{name}-wal": b"", f"{name}-shm": b""}

    def role(self, headers: Mapping[str, str], request: Mapping[str, Any]) -> Role:
        if not (request.get("tools") and "opencode" in headers.get("user-agent", "")):
            return "side"
        return "sub-agent" if "x-parent-session-id" in headers else "main"

    def _choices(self) -> dict[str, str]:
        keys = ("model", "small_model", "theme")
        plain, commented = (f".config/opencode/opencode.{each}" for each in ("json", "jsonc"))
        return users_choices(plain, keys) | users_choices(commented, keys)


def _versioned(url: str) -> str:
    return f"{url.removesuffix('/v1')}/v1"


def _preference(build: Path) -> tuple[bool, bool]:
    """The baseline build runs on every processor."""
    name = build.parts[-3]
    return "musl" in name, "baseline" not in name
