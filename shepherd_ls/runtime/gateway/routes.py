"""The few paths that the gateway answers, and where each leads. All others are refused."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from shepherd_ls.runtime.agents.profile import Api
from shepherd_ls.runtime.gateway.messages import Messages
from shepherd_ls.runtime.gateway.responses import Responses
from shepherd_ls.runtime.gateway.wire import Answer, Counted, Json, Wire, counts
from shepherd_ls.runtime.settings import Settings, on_service

BASES: dict[Api, str] = {"anthropic": "/anthropic", "openai": "/openai/v1"}
_HOSTED = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_REACHES_OUT = re.compile("web_|mcp|file_search|code_interpreter|code_execution")


class _Chat:
    def take(self, answer: Answer, event: Json) -> bool:
        if event.get("usage"):
            answer.frame = event
        return True

    def whole(self, body: Json) -> Answer:
        return Answer(body, is_whole=True)

    def usage(self, answer: Answer) -> dict[str, int]:
        usage = answer.frame.get("usage") or {}
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        fresh = (usage.get("prompt_tokens") or 0) - cached
        return counts(input=fresh, output=usage.get("completion_tokens"), cache_read=cached)


@dataclass(frozen=True)
class Route:
    api: Api
    path: str
    counted: Counted | None
    """None if it costs nothing."""
    wire: Wire | None = None


_MESSAGES, _RESPONSES = Messages(), Responses()
ROUTES = {
    BASES[route.api] + route.path: route
    for route in (
        Route("anthropic", "/v1/messages", _MESSAGES, _MESSAGES),
        Route("anthropic", "/v1/messages/count_tokens", None),
        Route("openai", "/responses", _RESPONSES, _RESPONSES),
        Route("openai", "/chat/completions", _Chat()),
    )
}


@dataclass(frozen=True)
class Upstream:
    url: str
    variable: str
    key: str

    @staticmethod
    def of(settings: Settings, api: Api, variables: tuple[str, ...]) -> Upstream:
        url = on_service(settings, api).base_url or _HOSTED[api]
        variable = next(filter(os.environ.get, variables), variables[0])
        return Upstream(url.rstrip("/"), variable, os.environ.get(variable, "").strip())

    @property
    def headers(self) -> dict[str, str]:
        if self.variable == "ANTHROPIC_API_KEY":
            return {"x-api-key": self.key or "none"}
        return {"authorization": f"Bearer {self.key or 'none'}"}

    def redacted(self, text: str) -> str:
        """Some servers quote a key that they refuse."""
        return text.replace(self.key, "[the key]") if self.key else text


def way_out(request: Json) -> str | None:
    """A tool that the service would run, and that could reach hosts which the run may not."""
    items = given if isinstance(given := request.get("input"), list) else []
    kinds = [
        str(tool.get("type")) for each in (request, *items) for tool in each.get("tools") or ()
    ]
    kinds += (key for key in ("mcp_servers", "web_search_options") if request.get(key) is not None)
    return next(filter(_REACHES_OUT.match, kinds), None)
