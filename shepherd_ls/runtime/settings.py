"""Settings: their defaults, and reading them from the user's and the project's files."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Settings:
    model: str = "claude-sonnet-5-6"
    base_url: str | None = None
    thinking: bool = True
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    max_output_tokens: int = 32_000
    context_tokens: int = 200_000
    retries: int = 6

    max_turns: int = 200
    max_seconds: float = 3600
    max_tokens: int = 20_000_000
    command_seconds: float = 120
    max_output_bytes: int = 30_000
    max_reverts: int = 10
    supervisor_seconds: float = 300

    backend: Literal["auto", "overlay", "clone"] = "auto"
    criu: str | None = None
    network: tuple[str, ...] = ()
    """Hosts that every run may reach."""
    toolchain: tuple[str, ...] = ()
    """More folders that the jail may read."""
    pass_env: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)


def config_home() -> Path:
    import platformdirs

    return platformdirs.user_config_path("shepherd-ls")


def load_settings(root: Path) -> Settings:
    from typing import Any, cast

    return Settings(backend=cast(Any, os.environ.get("SHEPHERD_LS_BACKEND") or "auto"))
