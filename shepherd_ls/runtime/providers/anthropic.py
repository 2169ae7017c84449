"""The provider for Anthropic's Messages API: its own, a cloud's, or any server that speaks it."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.errors import Cancelled, ModelError
from shepherd_ls.runtime.providers import blocks, credentials, remote
from shepherd_ls.runtime.providers.provider import Reply, Request, Stream
from shepherd_ls.runtime.providers.remote import Again, Refusal, RemoteModel
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.trace.payloads import Json

if TYPE_CHECKING:
    import anthropic

_HOSTED = "https://api.anthropic.com"
_CACHED = {"cache_control": {"type": "ephemeral"}}
_COUNTS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read_input_tokens",
    "cache_write": "cache_creation_input_tokens",
}


class MessagesApi(RemoteModel):
    def __init__(self, settings: Settings, model: str | None = None) -> None:
        super().__init__(settings, model)
        self._thinking = settings.thinking
        self._displays = True
        self._void: set[str] = set()
        """The seals of thinking blocks that the server would not take back."""
        self._renewed = False

    @cached_property
    def _client(
        self,
    ) -> anthropic.Anthropic | anthropic.AnthropicBedrock | anthropic.AnthropicVertex:
        import anthropic

        url = self.settings.base_url
        match self.settings.provider:
            case "bedrock":
                return anthropic.AnthropicBedrock(base_url=url, max_retries=0)
            case "vertex":
                return anthropic.AnthropicVertex(base_url=url, max_retries=0)
            case "foundry" if url:
                return anthropic.AnthropicFoundry(base_url=url, max_retries=0)
            case "foundry":
                return anthropic.AnthropicFoundry(max_retries=0)
        key = None if credentials.has_key(self.settings) else "none"
        client = anthropic.Anthropic(api_key=key, base_url=url, max_retries=0)
        if not (client.api_key or client.auth_token or client.credentials):
            raise ModelError(
                "The ANTHROPIC_ variables and profile make up no credential. Set ANTHROPIC_API_KEY."
            )
        if not client.base_url.host and not url:
            client.base_url = _HOSTED  # The SDK takes an empty ANTHROPIC_BASE_URL at its word.
        return client

    def _attempt(self, request: Request, stream: Stream) -> Reply:
        import anthropic
        import httpx2

        parameters, events = self._parameters(request), None
        try:
            events = self._client.messages.create(**parameters, stream=True)
            self._renewed, answer = False, _Answer(stream)
            with events, remote.reading(events.response, stream.cancel):
                for event in events:
                    if stream.cancel.is_set():
                        raise Cancelled
                    answer.add(event.to_dict(warnings=False))
                return answer.reply()
        except anthropic.APIStatusError as error:
            renewable = self.settings.provider == "anthropic" and getattr(
                self._client, "credentials", None
            )
            if error.status_code == 401 and renewable and not self._renewed:
                self._renewed = True  # The SDK fetches a new one.
                raise Again("the token has expired", after=0) from error
            refusal = Refusal.of(error.response, error.body, error.message)
            raise self._explained(refusal, request) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            raise remote.unreachable(self._client.base_url.host, error) from error
        except Exception as error:
            if events is not None or isinstance(error, ModelError):
                raise
            raise self._cannot_call(error) from error

    def _parameters(self, request: Request) -> dict[str, Any]:
        messages = [
            message | {"content": [_sendable(b) for b in message["content"] if self._keeps(b)]}
            for message in request.messages
        ]
        for index in request.breakpoints:
            messages[index]["content"][-1] = messages[index]["content"][-1] | _CACHED
        parameters: dict[str, Any] = {
            "model": self.model,
            "max_tokens": self.settings.max_output_tokens,
            "system": [{"type": "text", "text": request.system} | _CACHED],
            "messages": messages,
        }
        if request.tools:
            parameters["tools"] = request.tools
        if self._thinking:
            parameters["thinking"] = {"type": "adaptive"}
            if request.shows_thinking and self._displays:
                parameters["thinking"]["display"] = "summarized"
        if self.settings.effort:
            parameters["output_config"] = {"effort": self.settings.effort}
        valid: dict[str, Any] = remote.valid_unicode(parameters)
        return valid

    def _keeps(self, block: Json) -> bool:
        return blocks.CHAT_FIELDS not in block and _seal(block) not in self._void

    def _adapt(self, refusal: Refusal, request: Request) -> str | None:
        if self._displays and refusal.mentions(r"thinking\S*display"):
            self._displays = False
            return "this server does not show the model's thinking"
        if self._thinking and refusal.mentions("adaptive.*support|support.*adaptive"):
            self._thinking = False
            return "this model has no adaptive thinking"
        seals = {_seal(block) for block in blocks.each_block(request.messages)}
        sent = {seal for seal in seals if seal is not None} - self._void
        if sent and refusal.mentions("signature|thinking`? block"):
            self._void |= sent
            return "the server does not take the model's earlier thinking, which is left out"
        return None


def _seal(block: Json) -> str | None:
    """What a thinking block is known by."""
    key = {"thinking": "signature", "redacted_thinking": "data"}.get(block["type"])
    return key and str(block.get(key, ""))


def _sendable(block: Json) -> Json:
    """Other services give their calls ids such as `functions.bash:0`, which this one rejects."""
    key = {"tool_use": "id", "tool_result": "tool_use_id"}.get(block["type"])
    return block | {key: re.sub(r"[^\w-]", "_", block[key], flags=re.ASCII)} if key else block


class _Answer:
    """Puts a stream's events together. The SDK's own way fails on a server that counts nothing."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._blocks: dict[int, Json] = {}
        self._inputs: defaultdict[int, str] = defaultdict(str)
        self._usage = dict.fromkeys(_COUNTS, 0)
        self._end: Json = {}

    def add(self, event: Json) -> None:
        self._stream.on_progress()
        match event["type"]:
            case "message_start":
                self._stream.on_start()
                self._count(event["message"].get("usage") or {})
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "message_delta":
                self._end = event["delta"]
                self._count(event.get("usage") or {})

    def _extend(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        self._inputs[index] += delta.get("partial_json") or ""
        for key in ("text", "thinking", "signature"):
            if piece := delta.get(key):
                block[key] = (block.get(key) or "") + piece
        if delta.get("text"):
            self._stream.on_text(delta["text"])
        if delta.get("thinking"):
            self._stream.on_thinking(delta["thinking"])

    def _count(self, usage: Json) -> None:
        """Counts are running totals, and one that is left out keeps its value."""
        self._usage |= {ours: int(usage[key]) for ours, key in _COUNTS.items() if usage.get(key)}

    def reply(self) -> Reply:
        if not (reason := self._end.get("stop_reason")):
            raise Again("the answer broke off")
        for index, text in self._inputs.items():
            if text:
                given = blocks.tool_input(text)
                self._blocks[index]["input"] = given or {}
                if given is None and reason == "tool_use":
                    reason = "schema_enforcement_failed"
        detail = (self._end.get("stop_details") or {}).get("explanation") or ""
        return Reply(list(self._blocks.values()), reason, self._usage, detail)
