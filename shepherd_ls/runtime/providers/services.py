"""The provider for a service, and the name of the place that it sends a conversation to."""

from __future__ import annotations

from urllib.parse import urlsplit

from shepherd_ls.runtime.providers.anthropic import MessagesApi
from shepherd_ls.runtime.providers.openai import ChatApi
from shepherd_ls.runtime.providers.remote import RemoteModel
from shepherd_ls.runtime.settings import Settings

THIS_MACHINE = "localhost"


def connect(settings: Settings, model: str | None = None) -> RemoteModel:
    return (ChatApi if settings.provider == "openai" else MessagesApi)(settings, model)


def host_of(settings: Settings) -> str:
    """The host in `base_url`, or nothing for the service's own. A URL can hold a password."""
    try:
        host = urlsplit(settings.base_url or "").hostname or ""
    except ValueError:  # The call will say what is wrong with it.
        return ""
    return THIS_MACHINE if host in ("127.0.0.1", "::1") else host
