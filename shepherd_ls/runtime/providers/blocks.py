"""The blocks of a stored conversation, which has the shape of the Messages API on every service."""

from __future__ import annotations

import json
from collections.abc import Iterator

from shepherd_ls.runtime.nesting import is_too_deep
from shepherd_ls.runtime.trace.payloads import Json

CHAT_FIELDS = "chat"
"""The key under which a thinking block keeps the fields of a Chat Completions server."""
_NO_IMAGE = {"type": "text", "text": "[An image was here. This model cannot be shown it.]"}


def each_block(messages: list[Json]) -> Iterator[Json]:
    return (block for message in messages for block in message["content"])


def without_images(items: list[Json]) -> list[Json]:
    """Messages, or the blocks of one, with a few words in place of each image."""
    return [_without_images(item) for item in items]


def _without_images(item: Json) -> Json:
    if isinstance(item.get("content"), list):
        return item | {"content": without_images(item["content"])}
    return _NO_IMAGE if item.get("type") == "image" else item


def tool_input(text: str) -> Json | None:
    """A call's input from the JSON that a model wrote, or None if that is no object."""
    try:
        value = json.loads(text.strip() or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) and not is_too_deep(value) else None
