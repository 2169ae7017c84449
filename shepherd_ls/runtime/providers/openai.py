"""The provider for any server that speaks OpenAI's Chat Completions API."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.errors import Cancelled
from shepherd_ls.runtime.providers import blocks, chat_request, remote
from shepherd_ls.runtime.providers.chat_answer import ChatAnswer
from shepherd_ls.runtime.providers.provider import Reply, Request, Stream
from shepherd_ls.runtime.providers.remote import Refusal, RemoteModel
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.trace.payloads import Json

if TYPE_CHECKING:
    import openai

_HOSTED = "https://api.openai.com/v1"
_ONLY_UNTHINKING = "set reasoning_effort to 'none'"
"""From GPT-5.6 on, leaving the parameter out is refused too, since the model reasons by default."""


class ChatApi(RemoteModel):
    def __init__(self, settings: Settings, model: str | None = None) -> None:
        super().__init__(settings, model)
        # OpenAI's newer models refuse the older name, and some other servers ignore the newer.
        limit = "max_tokens" if settings.base_url else "max_completion_tokens"
        self._optional: Json = {
            limit: settings.max_output_tokens,
            "stream_options": {"include_usage": True},
        }
        """The parameters that a request can do without, until a server objects to them."""
        if settings.effort:
            self._optional["reasoning_effort"] = settings.effort
        self._returns_reasoning = True

    @cached_property
    def _client(self) -> openai.OpenAI:
        import openai

        return openai.OpenAI(
            api_key=os.environ.get("OPENAI_API_KEY") or "none",
            base_url=self.settings.base_url or _HOSTED,
            max_retries=0,
        )

    def _attempt(self, request: Request, stream: Stream) -> Reply:
        import httpx2
        import openai

        parameters, chunks = self._parameters(request), None
        try:
            chunks = self._client.chat.completions.create(**parameters, stream=True)
            answer = ChatAnswer(request, stream)
            with chunks, remote.reading(chunks.response, stream.cancel):
                if "application/json" in chunks.response.headers.get("content-type", ""):
                    chunks.response.read()  # The server does not stream.
                    if (whole := chunks.response.json()).get("error"):
                        raise self._explained(Refusal.of(chunks.response, whole, ""), request)
                    answer.add(whole)
                else:
                    for chunk in chunks:
                        if stream.cancel.is_set():
                            raise Cancelled
                        answer.add(chunk.to_dict(warnings=False))
                return answer.reply()
        except openai.APIStatusError as error:
            refusal = Refusal.of(error.response, error.body, error.message)
            raise self._explained(refusal, request) from error
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            raise remote.unreachable(self._client.base_url.host, error) from error
        except Exception as error:
            if chunks is None:
                raise self._cannot_call(error) from error
            if isinstance(error, openai.APIError):
                refusal = Refusal.of(chunks.response, error.body, error.message)
                raise self._explained(refusal, request) from error
            raise

    def _parameters(self, request: Request) -> dict[str, Any]:
        messages = chat_request.messages(request, reasoning=self._returns_reasoning)
        parameters = {"model": self.model, "messages": messages, **self._optional}
        if request.tools:
            parameters["tools"] = chat_request.tools(request)
        valid: dict[str, Any] = remote.valid_unicode(parameters)
        return valid

    def _adapt(self, refusal: Refusal, request: Request) -> str | None:
        optional = self._optional
        if "max_tokens" in optional and refusal.mentions("Use 'max_completion_tokens'"):
            optional["max_completion_tokens"] = optional.pop("max_tokens")
            return "this model takes `max_completion_tokens`"
        if optional.get("reasoning_effort") != "none" and refusal.mentions(_ONLY_UNTHINKING):
            optional["reasoning_effort"] = "none"
            return "with Chat Completions this model can use tools only if it does not reason"
        for name in optional:
            # A server with a small window refuses a limit that leaves the prompt no room.
            too_high = name.startswith("max_") and refusal.mentions(
                r"\d+ (in the (completion|output)|output tokens)"
            )
            if too_high or refusal.mentions(name):
                del optional[name]
                return f"the server does not take this `{name}`, which is left out"
        sent = any(blocks.CHAT_FIELDS in block for block in blocks.each_block(request.messages))
        if sent and self._returns_reasoning and refusal.mentions("reasoning|signature"):
            self._returns_reasoning = False
            return "the server does not take the model's earlier thinking, which is left out"
        return None
