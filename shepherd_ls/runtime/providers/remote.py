"""What every model behind HTTP shares: retrying, hanging up, and saying what went wrong.

The SDKs' own retries cannot be cancelled and miss a stream that breaks midway, so they are off. A
failure is one of four things: it may pass, and is tried again after a pause; the server objects to
something that the request can do without, and it is sent again at once without that; the
conversation is too long, which the loop cures; or it ends the run. Servers share no codes for most
of these, so their messages have to be read.
"""

from __future__ import annotations

import json
import math
import random
import re
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shepherd_ls.runtime.errors import Cancelled, ModelError, NoModel
from shepherd_ls.runtime.providers import blocks, credentials
from shepherd_ls.runtime.providers.provider import ContextFull, Reply, Request, Setback, Stream
from shepherd_ls.runtime.settings import Settings

if TYPE_CHECKING:
    import httpx2

_TOO_LONG = re.compile(
    r"(prompt|input) is too long|exceeds? .*context|context[ _](window|length|size)", re.I
)
_OUT_OF_MONEY = re.compile(
    r"insufficient_quota|spend(ing)?[ _]limit|usage limits?|credit balance|billing_error", re.I
)
_REQUEST_IDS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
_LONGEST_PAUSE = 120
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
_CURES = {
    402: "Check the account's credit.",
    403: "Check that the key may use this model.",
    404: "Check the `model` and `base_url` settings.",
    407: "Check the name and password in your proxy variables.",
}


class Again(Exception):
    """A failure that may pass."""

    def __init__(self, cause: str, after: float | None = None, throttled: bool = False) -> None:
        super().__init__(cause)
        self.after = after
        self.throttled = throttled


class Adapted(Exception):
    """The next request will leave out what the server objected to, so it is no retry."""


@dataclass(frozen=True)
class Refusal:
    """An error that a server sent. One in the middle of a stream has the stream's status, 200."""

    status: int
    said: str
    codes: str
    """Its `type`, `code`, `param` and `details`, whichever it has."""
    headers: httpx2.Headers

    @classmethod
    def of(cls, response: httpx2.Response, body: object, message: str) -> Refusal:
        inner = body.get("error", body) if isinstance(body, dict) else body
        fields = inner if isinstance(inner, dict) else {"message": inner}
        said = " ".join(str(fields.get("message") or message).split())[:2000].rstrip(".")
        codes = [fields.get(key) for key in ("type", "code", "param", "details")]
        return cls(response.status_code, said, json.dumps(codes), response.headers)

    def mentions(self, pattern: str | re.Pattern[str]) -> bool:
        return bool(re.search(pattern, f"{self.said} {self.codes}"))

    @property
    def reference(self) -> str:
        """What the service's support asks for."""
        key = next(filter(None, map(self.headers.get, _REQUEST_IDS)), None)
        return f" (request {key:.100})" if key else ""


class RemoteModel(ABC):
    def __init__(self, settings: Settings, model: str | None = None) -> None:
        if not credentials.is_set_up(settings):
            raise NoModel(
                f"No model is set up: {credentials.SET_UP[settings.provider]}. "
                "`exec`, `run --script` and `demo` work without one."
            )
        self.model = model or settings.model
        self.settings = settings
        self._sees_images = True

    @abstractmethod
    def _attempt(self, request: Request, stream: Stream) -> Reply: ...

    @abstractmethod
    def _adapt(self, refusal: Refusal, request: Request) -> str | None:
        """Give up what the server objects to and say so, if there is such a thing left."""

    def complete(self, request: Request, stream: Stream) -> Reply:
        _check_proxies()
        attempt = 0
        while not stream.cancel.is_set():
            if not self._sees_images:
                request = replace(request, messages=blocks.without_images(request.messages))
            try:
                return self._attempt(request, stream)
            except Adapted as change:
                stream.on_setback(Setback(str(change)))
                stream.on_retry(f"{change}; trying again")
            except Again as failure:
                if stream.cancel.is_set():
                    break
                attempt += 1
                if attempt > self.settings.retries:
                    raise ModelError(
                        f"The model failed {attempt} times in a row: {failure}. "
                        "Resume the run to try again."
                    ) from failure
                backoff = min(0.5 * 2 ** (attempt - 1), 30) * random.uniform(0.75, 1)
                pause = backoff if failure.after is None else failure.after
                stream.on_setback(Setback(str(failure), pause, failure.throttled))
                stream.on_retry(f"{failure}; trying again in {pause:.0f} s")
                stream.cancel.wait(pause)
        raise Cancelled

    def _explained(self, refusal: Refusal, request: Request) -> Exception:
        status, said = refusal.status, refusal.said + refusal.reference
        if refusal.mentions(_OUT_OF_MONEY):
            return ModelError(
                f"The account can spend no more: {said}. Raise its limit or add credit, then "
                "resume the run."
            )
        if status in (400, 422) and (change := self._adapt(refusal, request)):
            return Adapted(change)
        if status == 413 or (status in (200, 400, 422) and refusal.mentions(_TOO_LONG)):
            return ContextFull(f"The conversation does not fit the model: {said}.")
        blind = status in (400, 404, 422, 500) and refusal.mentions("(?i)image|multimodal")
        if blind and blocks.without_images(request.messages) != request.messages:
            self._sees_images = False
            return Adapted(f"the images are left out, as the server said: {refusal.said}")
        midway = status == 200 and not refusal.mentions("invalid_request_error")
        passing = status in (408, 409, 429) or status >= 500
        advice = refusal.headers.get("x-should-retry")
        if midway or advice == "true" or (passing and advice != "false"):
            after = retry_after(refusal.headers)
            after = after and min(after, _LONGEST_PAUSE)
            return Again(said if midway else f"{status}, {said}", after, status == 429)
        cure = credentials.CHECK[self.settings.provider] if status == 401 else _CURES.get(status)
        return ModelError(f"The model's server said {status}: {said}. {cure or ''}".strip())

    def _cannot_call(self, error: Exception) -> ModelError:
        """For whatever an SDK or its credentials raise before a request is sent."""
        service, cause = self.settings.provider, " ".join(str(error).split())[:300].rstrip(".")
        missing = isinstance(error, ImportError) or isinstance(error.__cause__, ImportError)
        if missing and service in ("bedrock", "vertex"):
            return ModelError(
                f"The provider {service} needs more packages. Install shepherd-ls[{service}]."
            )
        cure = f"To set up {service}, {credentials.SET_UP[service]}."
        return ModelError(f"Cannot call the model: {cause}. {cure}")


def _check_proxies() -> None:
    """The SDKs fail on any proxy of a kind that they lack, without naming its variable."""
    from urllib.request import getproxies

    proxies = getproxies()
    for kind in () if proxies.get("no") == "*" else ("http", "https", "all"):
        scheme, has_scheme, _ = proxies.get(kind, "").lower().partition("://")
        if has_scheme and scheme not in _PROXY_SCHEMES:
            raise ModelError(
                f"{kind}_proxy names a {scheme}:// proxy. Begin it with one of "
                f"{', '.join(f'{each}://' for each in _PROXY_SCHEMES)}, or unset it."
            )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The pause in seconds that a server asks for, in any of the forms that the SDKs read."""
    from email.utils import parsedate_to_datetime

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return max(0, seconds)
    with suppress(ValueError):
        due = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0, due.timestamp() - time.time())
    return None


def unreachable(host: str, error: Exception) -> Again:
    cause = " ".join(str(error.__cause__ or error).split())[:200]
    return Again(f"no connection to {host} ({cause})")


@contextmanager
def reading(response: httpx2.Response, cancel: threading.Event) -> Iterator[None]:
    """Read an answer, and hang up if nobody waits for it any more.

    A model that thinks in silence sends no event to stop at, and would go on being paid for.
    """
    if "text/html" in response.headers.get("content-type", ""):
        raise ModelError("The model's server answered with a web page. Check `base_url`.")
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
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Again("the answer was malformed") from error
    finally:
        over.set()


def valid_unicode(value: Any) -> Any:
    """A file name that is not UTF-8 leaves lone surrogates, which the SDKs cannot send."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key: valid_unicode(item) for key, item in value.items()}
    return [valid_unicode(item) for item in value] if isinstance(value, list) else value
