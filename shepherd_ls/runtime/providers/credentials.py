"""Whether a service can be called, worked out without importing its SDK."""

from __future__ import annotations

import os
from pathlib import Path

from shepherd_ls.runtime.settings import Service, Settings

_KEYS: dict[Service, tuple[str, ...]] = {
    "anthropic": (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_PROFILE",
        "ANTHROPIC_FEDERATION_RULE_ID",
    ),
    "openai": ("OPENAI_API_KEY",),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_PROFILE"),
    "vertex": ("GOOGLE_APPLICATION_CREDENTIALS",),
    "foundry": ("ANTHROPIC_FOUNDRY_API_KEY",),
}
SET_UP: dict[Service, str] = {
    "anthropic": "export ANTHROPIC_API_KEY or ANTHROPIC_PROFILE, or ANTHROPIC_BASE_URL for a "
    "local server",
    "openai": "export OPENAI_API_KEY, or OPENAI_BASE_URL for a local server",
    "bedrock": "export AWS_REGION, and sign in to AWS",
    "vertex": "export CLOUD_ML_REGION and ANTHROPIC_VERTEX_PROJECT_ID, and sign in with "
    "`gcloud auth application-default login`",
    "foundry": "export ANTHROPIC_FOUNDRY_API_KEY and ANTHROPIC_FOUNDRY_RESOURCE",
}
CHECK: dict[Service, str] = {
    "anthropic": "Check ANTHROPIC_API_KEY.",
    "openai": "Check OPENAI_API_KEY.",
    "bedrock": "Check your AWS credentials.",
    "vertex": "Check your Google Cloud credentials.",
    "foundry": "Check ANTHROPIC_FOUNDRY_API_KEY.",
}


def has_key(settings: Settings) -> bool:
    if any(os.environ.get(name) for name in _KEYS[settings.provider]):
        return True
    # A sign-in that merely lies on the disk is not for whatever server `base_url` names.
    return settings.provider == "anthropic" and not settings.base_url and _has_profile()


def is_set_up(settings: Settings) -> bool:
    """A local server needs no key. AWS and Google have many ways in, which only a call can try."""
    if settings.provider in ("bedrock", "vertex") or has_key(settings):
        return True
    return settings.provider != "foundry" and bool(settings.base_url)


def _has_profile() -> bool:
    folder = Path(os.environ.get("ANTHROPIC_CONFIG_DIR") or Path.home() / ".config/anthropic")
    return any(os.path.isfile(folder / name) for name in ("active_config", "configs/default.json"))
