"""The few paths that the gateway answers, and where each leads. All others are refused."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from shepherd_ls.runtime.agents.profile import Api
from shepherd_ls.runtime.gateway.messages import Messages
from shepherd_ls.runtime.gateway.responses import Responses
from shepherd_ls.runtime.gateway.wire import Answer, Counted, Json, Wire, openai_counts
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
        details = usage.get("prompt_tokens_details")
        return openai_counts(usage.get("prompt_tokens"), details, usage.get("completion_tokens"))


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
    custom: str = ""
    """Lines of `Name: value` that the SDKs also send, as a company's own gateway may need."""

    @staticmethod
    def of(settings: Settings, api: Api, variables: tuple[str, ...]) -> Upstream:
        url = on_service(settings, api).base_url or _HOSTED[api]
        variable = next(filter(os.environ.get, variables), variables[0])
        custom = os.environ.get(f"{api.upper()}_CUSTOM_HEADERS", "")
        return Upstream(url.rstrip("/"), variable, os.environ.get(variable, "").strip(), custom)

    @property
    def headers(self) -> dict[str, str]:
        lines = (line.partition(":") for line in self.custom.splitlines())
        custom = {name.strip().lower(): value.strip() for name, colon, value in lines if colon}
        if self.variable == "ANTHROPIC_API_KEY":
            return {"x-api-key": self.key or "none"} | custom
        return {"authorization": f"Bearer {self.key or 'none'}"} | custom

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
