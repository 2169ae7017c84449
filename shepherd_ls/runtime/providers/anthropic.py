"""The provider for any server that speaks Anthropic's Messages API."""

from __future__ import annotations

import os
import random
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.errors import Cancelled, ModelError, UsageError
from shepherd_ls.runtime.providers.provider import ContextFull, Reply, Request, Stream
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.trace.payloads import Json

if TYPE_CHECKING:
    import anthropic
    import httpx2

KEY_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_FEDERATION_RULE_ID",
)
_HOSTED = "https://api.anthropic.com"
_CACHED = {"cache_control": {"type": "ephemeral"}}
_TOO_LONG = re.compile(r"prompt is too long|exceeds? .*context|context (window|length|size)", re.I)
_CURES = {
    401: "Check ANTHROPIC_API_KEY.",
    402: "Check the account's credit.",
    403: "Check that the key may use this model.",
    404: "Check the `model` and `base_url` settings.",
}


def has_key() -> bool:
    return any(os.environ.get(name) for name in KEY_VARIABLES)


def is_set_up(settings: Settings) -> bool:
    """A local server needs no key."""
    return has_key() or bool(settings.base_url)


class _Again(Exception):
    """A failure that may pass."""

    def __init__(self, cause: str, after: float | None = None) -> None:
        super().__init__(cause)
        self.after = after


class MessagesApi:
    def __init__(self, settings: Settings, model: str | None = None) -> None:
        if not is_set_up(settings):
            raise UsageError(
                "No model is set up: export ANTHROPIC_API_KEY or ANTHROPIC_PROFILE, or "
                "ANTHROPIC_BASE_URL for a local server. `exec`, `run --script` and `demo` work "
                "without one."
            )
        self.model = model or settings.model
        self.settings = settings
        self._thinking = settings.thinking
        self._refused = False

    def complete(self, request: Request, stream: Stream) -> Reply:
        attempt, self._refused = 0, False
        while True:
            try:
                return self._attempt(request, stream)
            except _Again as failure:
                if stream.cancel.is_set():
                    raise Cancelled from failure
                attempt += 1
                if attempt > self.settings.retries:
                    raise ModelError(
                        f"The model failed {attempt} times in a row: {failure}. "
                        "Resume the run to try again."
                    ) from failure
                backoff = min(0.5 * 2 ** (attempt - 1), 30) * random.uniform(0.75, 1)
                pause = backoff if failure.after is None else failure.after
                stream.on_retry(f"{failure}; trying again in {pause:.0f} s")
                if stream.cancel.wait(pause):
                    raise Cancelled from failure

    @cached_property
    def _client(self) -> anthropic.Anthropic:
        import anthropic

        # The SDK's own retries cannot be cancelled, and miss a stream that breaks midway.
        client = anthropic.Anthropic(
            api_key=None if has_key() else "none", base_url=self.settings.base_url, max_retries=0
        )
        if not (client.api_key or client.auth_token or client.credentials):
            raise ModelError(
                "The ANTHROPIC_ variables make up no credential. Set ANTHROPIC_API_KEY."
            )
        if not client.base_url.host and not self.settings.base_url:
            client.base_url = _HOSTED  # The SDK takes an empty ANTHROPIC_BASE_URL at its word.
        return client

    def _attempt(self, request: Request, stream: Stream) -> Reply:
        import anthropic
        import httpx2

        try:
            with (
                self._client.messages.stream(**self._parameters(request)) as events,
                _hanging_up(events.response, stream.cancel),
            ):
                finished = False
                for event in events:
                    if stream.cancel.is_set():
                        raise Cancelled
                    if event.type == "message_start":
                        stream.on_start()
                    elif event.type == "text":
                        stream.on_text(event.text)
                    elif event.type == "message_delta":
                        finished = event.delta.stop_reason is not None
                if not finished:  # The SDK takes a stream that closes early for a whole one.
                    raise _Again("the answer broke off")
                return _reply(events.current_message_snapshot)
        except anthropic.APIStatusError as error:
            raise self._explained(error) from error
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            cause = " ".join(str(error.__cause__ or error).split())[:200]
            raise _Again(f"no connection to {self._client.base_url.host} ({cause})") from error
        except (anthropic.AnthropicError, httpx2.InvalidURL) as error:
            raise ModelError(f"Cannot call the model: {error}") from error
        except (ValueError, RuntimeError, IndexError) as error:
            raise _Again("the answer was malformed") from error

    def _parameters(self, request: Request) -> dict[str, Any]:
        messages = list(request.messages)
        for index in request.breakpoints:
            *blocks, last = messages[index]["content"]
            messages[index] = messages[index] | {"content": [*blocks, last | _CACHED]}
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
        if self.settings.effort:
            parameters["output_config"] = {"effort": self.settings.effort}
        valid: dict[str, Any] = _valid_unicode(parameters)
        return valid

    def _explained(self, error: anthropic.APIStatusError) -> Exception:
        body: Json = error.body if isinstance(error.body, dict) else {}
        inner = body["error"] if isinstance(body.get("error"), dict) else {}
        said = " ".join(str(inner.get("message") or error.message).split())[:300].rstrip(".")
        status = error.status_code
        if status == 413 or (status in (200, 400) and _TOO_LONG.search(said)):
            return ContextFull(f"The conversation does not fit the model: {said}.")
        if (
            status == 400
            and self._thinking
            and re.search("adaptive.*support|support.*adaptive", said)
        ):
            self._thinking = False
            return _Again("this model has no adaptive thinking", after=0)
        # An error event in the middle of a stream arrives with the stream's own status.
        midway = status == 200 and inner.get("type") != "invalid_request_error"
        if status == 401 and self._client.credentials and not self._refused:
            self._refused = True
            return _Again("the token has expired", after=0)  # The SDK fetches a new one.
        passing = status in (408, 409, 429) or status >= 500
        advice = error.response.headers.get("x-should-retry")
        if midway or advice == "true" or (passing and advice != "false"):
            after = None
            with suppress(ValueError):
                after = max(0, min(float(error.response.headers.get("retry-after", "")), 120))
            return _Again(said if midway else f"{said} ({status})", after)
        return ModelError(
            f"The model's server said {status}: {said}. {_CURES.get(status, '')}".strip()
        )


@contextmanager
def _hanging_up(response: httpx2.Response, cancel: threading.Event) -> Iterator[None]:
    """A model that thinks in silence sends no event to stop at, and would go on being paid for."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.1):
            if cancel.is_set():
                with suppress(KeyError, AttributeError, OSError):
                    response.extensions["network_stream"].get_extra_info("socket").shutdown(
                        socket.SHUT_RDWR
                    )
                return

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _reply(message: anthropic.types.Message) -> Reply:
    usage = message.usage
    return Reply(
        [block.to_dict() for block in message.content],
        message.stop_reason or "end_turn",
        {
            "input": usage.input_tokens or 0,
            "output": usage.output_tokens or 0,
            "cache_read": usage.cache_read_input_tokens or 0,
            "cache_write": usage.cache_creation_input_tokens or 0,
        },
        (message.stop_details and message.stop_details.explanation) or "",
    )


def _valid_unicode(value: Any) -> Any:
    """A file name that is not UTF-8 leaves lone surrogates, which the SDK cannot send."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: _valid_unicode(item) for key, item in value.items()}
    return [_valid_unicode(item) for item in value] if isinstance(value, list) else value
