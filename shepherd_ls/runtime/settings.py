"""Settings: their defaults, and reading them from the user's and the project's files."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args, get_type_hints

from shepherd_ls.runtime import trust
from shepherd_ls.runtime.agent_settings import BUILTIN, AgentSettings, checked_agents
from shepherd_ls.runtime.errors import ConsentNeeded, UsageError
from shepherd_ls.runtime.machine import memory_bytes
from shepherd_ls.runtime.mcp_settings import McpServer, checked_servers
from shepherd_ls.runtime.nesting import DEEPEST, TOO_DEEP, is_too_deep
from shepherd_ls.runtime.plainfile import decode, read_plain

PROJECT_FILE = f"{trust.FOLDER}/config.toml"
HOST = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*(:\d{1,5})?|\[[0-9A-Fa-f:.]+\](:\d{1,5})?", re.ASCII)
HOST_FORMS = "example.org, *.example.org, example.org:8443 or registries"

_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?m)(?:^|[{{,])[ \t]*+\[{{0,2}}+(?:{_KEY_PART}\.){{{DEEPEST}}}")
_LARGEST = 2**63 - 1

HARMLESS = frozenset({"model", "thinking", "effort"})
"""What a project may set as it likes. It may also lower a number; all else needs consent."""
RETENTION = frozenset({"keep_days", "max_store_bytes"})
"""Lowering these deletes the user's history, so a project needs consent either way."""
MAY_BE_ZERO = frozenset({"retries", "max_reverts"})
ToolchainColumn = Literal["markers", "commands", "programs", "caches", "configs", "sync"]
TokenKind = Literal["input", "output", "cache_read", "cache_write"]
Service = Literal["anthropic", "openai", "bedrock", "vertex", "foundry"]
URL_VARIABLES: dict[Service, str] = {
    "anthropic": "ANTHROPIC_BASE_URL",
    "openai": "OPENAI_BASE_URL",
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "vertex": "ANTHROPIC_VERTEX_BASE_URL",
    "foundry": "ANTHROPIC_FOUNDRY_BASE_URL",
}


@dataclass(frozen=True)
class Settings:
    provider: Service = "anthropic"
    model: str = "claude-sonnet-5-6"
    base_url: str | None = None
    thinking: bool = True
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    max_output_tokens: int = 32_000
    context_tokens: int = 200_000
    retries: int = 6
    prices: dict[str, dict[TokenKind, float]] = field(default_factory=dict)
    """US dollars a million tokens, by model. They go before those of the price table."""

    max_turns: int = 200
    max_seconds: float = 3600
    max_tokens: int = 20_000_000
    max_cost: float | None = None
    command_seconds: float = 120
    max_output_bytes: int = 30_000
    max_reverts: int = 10
    supervisor_seconds: float = 300
    max_file_bytes: int = 16_000_000_000
    max_run_bytes: int = 32_000_000_000
    max_image_bytes: int = 256_000_000
    max_memory_bytes: int = field(default_factory=lambda: memory_bytes() // 2)
    max_processes: int = 2048
    max_parallel_runs: int = 32

    keep_days: float = 14
    max_store_bytes: int = 10_000_000_000

    backend: Literal["auto", "overlay", "clone"] = "auto"
    criu: str | None = None
    network: tuple[str, ...] = ()
    """Hosts that every run may reach."""
    toolchain: tuple[str, ...] = ()
    """More folders that the jail may read."""
    caches: tuple[str, ...] = ()
    """More folders that the jail sees copy-on-write."""
    toolchains: dict[str, dict[ToolchainColumn, tuple[str, ...]]] = field(default_factory=dict)
    """More rows for the table of toolchains, by name."""
    expose: tuple[str, ...] = ()
    """Ignored secrets that runs may read: paths in the workspace, with Git's wildcards."""
    pass_env: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    mcp: dict[str, McpServer] = field(default_factory=dict)
    """Servers whose tools the agent may call, by name."""
    agent: str = BUILTIN
    agents: dict[str, AgentSettings] = field(default_factory=dict)
    agent_seconds: float = 300
    """How long an external agent may be silent, with no call or request under way."""


def on_service(settings: Settings, service: Service) -> Settings:
    """The settings for calling a service. `base_url` belongs to the one that they name."""
    if service == settings.provider:
        return settings
    url = os.environ.get(URL_VARIABLES[service]) or None
    return replace(settings, provider=service, base_url=url)


def config_home() -> Path:
    import platformdirs

    return platformdirs.user_config_path("shepherd-ls")


def load_settings(root: Path) -> Settings:
    """The defaults, then the user's file, the project's file and the environment."""
    settings = Settings()
    path = config_home() / "config.toml"
    if (data := read_plain(path)) is not None:
        settings = _merge(settings, _parse(data, path, path.parent))
    path = root / PROJECT_FILE
    if (data := read_plain(path)) is not None:
        values = _parse(data, path, root)
        if (keys := _loosened(settings, values)) and not trust.is_trusted(root, path, data):
            raise ConsentNeeded(
                f"{path} sets {', '.join(keys)}, which a project may do only with your consent. "
                + trust.CURE
            )
        settings = _merge(settings, values)
    return _merge(settings, {"network": trust.allowed_hosts(root), **_environment(settings)})


def needing_consent(root: Path, data: bytes) -> dict[str, Any]:
    """The settings in a project's file that go beyond the user's own."""
    path = config_home() / "config.toml"
    own = read_plain(path)
    settings = _merge(Settings(), _parse(own, path, path.parent) if own else {})
    values = _parse(data, root / PROJECT_FILE, root)
    return {key: values[key] for key in _loosened(settings, values)}


def _loosened(settings: Settings, values: dict[str, Any]) -> list[str]:
    merged = _merge(settings, values)
    return [
        key
        for key in values
        if key not in HARMLESS
        and (new := getattr(merged, key)) != (old := getattr(settings, key))
        and (key in RETENTION or not (isinstance(new, int | float) and (old is None or new < old)))
    ]


def _merge(settings: Settings, values: dict[str, Any]) -> Settings:
    """Lists and tables add to what is there; any other value replaces it."""
    merged = dict(values)
    for key, value in values.items():
        if isinstance(value, tuple):
            merged[key] = tuple(dict.fromkeys((*getattr(settings, key), *value)))
        elif isinstance(value, dict):
            merged[key] = getattr(settings, key) | value
    return replace(settings, **merged)


@cache
def _types() -> dict[str, Any]:
    return get_type_hints(Settings)


def _environment(settings: Settings) -> dict[str, Any]:
    names = {
        "backend": "SHEPHERD_LS_BACKEND",
        "criu": "SHEPHERD_LS_CRIU",
        "base_url": URL_VARIABLES[settings.provider],
    }
    values = {key: value for key, name in names.items() if (value := os.environ.get(name))}
    if "backend" in values:
        backends = get_args(_types()["backend"])
        if values["backend"] not in backends:
            raise UsageError(
                f"SHEPHERD_LS_BACKEND is {values['backend']!r}. Use one of {', '.join(backends)}."
            )
    return values


def _parse(data: bytes, path: Path, base: Path) -> dict[str, Any]:
    import tomllib

    text, too_deep = decode(data, path), UsageError(f"{path} {TOO_DEEP}. Correct that line.")
    if _DEEP_KEY.search(text):  # tomllib takes memory by the square of a key's depth.
        raise too_deep
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise UsageError(f"{path} has a number of thousands of digits. Shorten it.") from error
    if is_too_deep(table):
        raise too_deep
    types = _types()
    values = {}
    for key, value in table.items():
        if key not in types:
            from difflib import get_close_matches

            close = get_close_matches(key, types, n=1)
            cure = f"Did you mean {close[0]}?" if close else f"Use one of {', '.join(types)}."
            raise UsageError(f"{path}: {key!r} is not a setting. {cure}")
        try:
            values[key] = _checked(key, _typed(key, value), base)
        except ValueError as error:
            raise UsageError(f"{path}: {key} {error}. Correct or remove it.") from error
    return values


@cache
def _adapter(key: str) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(_types()[key])


def _typed(key: str, value: object) -> Any:
    from pydantic import ValidationError

    try:
        # JSON has no date, so TOML's become objects here, which no setting takes.
        text = json.dumps(value, default=lambda date: {"date": [str(date)]})
        return _adapter(key).validate_json(text, strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "unexpected_keyword_argument":
            raise ValueError(f"has no key {first['loc'][-1]!r}") from error
        wanted = first["msg"].removeprefix("Input ").replace("an object", "a table")
        raise ValueError(f"{wanted}, not {first['input']!r:.60}") from error


def _checked(key: str, value: Any, base: Path) -> Any:
    """The rules that a type does not state."""
    if key == "agents":
        return checked_agents(value)
    if key == "mcp":
        return checked_servers(value, base)
    if isinstance(value, int | float) and not isinstance(value, bool):
        if isinstance(value, int) and abs(value) > _LARGEST:
            raise ValueError(f"should be no larger than {_LARGEST:,}")
        least = "0 or more" if key in MAY_BE_ZERO else "more than 0"
        if not 0 <= value < float("inf") or (value == 0 and key not in MAY_BE_ZERO):
            raise ValueError(f"should be a finite number, {least}, not {value}")
    elif "\\u0000" in json.dumps(value) or value == "":
        raise ValueError("should be text, neither empty nor with a NUL in it")
    elif key == "base_url" and not re.fullmatch(r"https?://\S+", value):
        raise ValueError(f"should begin with http:// or https://, not {value!r}")
    elif key == "prices":
        for model, row in value.items():
            if not row.keys() >= {"input", "output"}:
                raise ValueError(f"should give {model!r} both an input and an output price")
            if not all(0 <= price < float("inf") for price in row.values()):
                raise ValueError(f"should give {model!r} finite prices, 0 or more")
    elif key == "network":
        if bad := [host for host in value if not HOST.fullmatch(host)]:
            raise ValueError(f"should name hosts such as {HOST_FORMS}, not {bad[0]!r}")
    elif key in ("env", "pass_env"):
        if bad := [name for name in value if not name or "=" in name]:
            raise ValueError(f"should name variables, not {bad[0]!r}")
    elif key in ("toolchain", "caches", "programs", "configs"):
        if "" in value:
            raise ValueError("should name paths, not ''")
        return tuple(os.path.normpath(base / os.path.expanduser(folder)) for folder in value)
    elif key == "expose":
        for path in value:
            if os.path.normpath(path).split("/")[0] in ("", ".", "..", "~"):
                raise ValueError(f"should name paths inside the workspace, like .env, not {path!r}")
        return tuple(map(os.path.normpath, value))
    elif key == "toolchains":
        return {
            name: {column: _checked(column, words, base) for column, words in row.items()}
            for name, row in value.items()
        }
    elif key == "criu":
        return os.path.expanduser(value)
    return value
