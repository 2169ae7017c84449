"""A stored conversation in the shape of Chat Completions.

Each stored message is translated by itself, whatever comes after it. So a conversation that only
grows is still one that only grows, and a fork sends the bytes that its parent sent.
"""

from __future__ import annotations

import json

from shepherd_ls.runtime.providers.blocks import CHAT_FIELDS
from shepherd_ls.runtime.providers.provider import Request
from shepherd_ls.runtime.trace.payloads import Json


def tools(request: Request) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool["name"],
                "description": tool.get("description", ""),
                "parameters": tool["input_schema"],
            },
        }
        for tool in request.tools
    ]


def messages(request: Request, *, reasoning: bool) -> list[Json]:
    found: list[Json] = [{"role": "system", "content": request.system}]
    for message in request.messages:
        if message["role"] == "assistant":
            found.append(_assistant(message["content"], reasoning))
        else:
            found += _user(message["content"])
    return found


def _assistant(content: list[Json], reasoning: bool) -> Json:
    message: Json = {"role": "assistant", "content": _text(content)}
    for block in content:
        if block["type"] == "tool_use":
            arguments = json.dumps(block["input"], ensure_ascii=False)
            function = {"name": block["name"], "arguments": arguments}
            call = {"id": block["id"], "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        elif reasoning:
            message |= block.get(CHAT_FIELDS, {})
    return message


def _user(content: list[Json]) -> list[Json]:
    """A tool's message holds only text, so its images follow in one of the user's."""
    results: list[Json] = []
    rest: list[Json] = []
    for block in content:
        if block["type"] != "tool_result":
            rest.append(block)
            continue
        call, text = block["tool_use_id"], block.get("content", "")
        if isinstance(text, list):
            if images := [each for each in text if each["type"] == "image"]:
                rest += [{"type": "text", "text": f"The image from call {call}:"}, *images]
            text = _text(text) or "The image follows."
        results.append({"role": "tool", "tool_call_id": call, "content": text})
    if any(block["type"] == "image" for block in rest):
        return [*results, {"role": "user", "content": [_part(block) for block in rest]}]
    return [*results, {"role": "user", "content": _text(rest)}] if rest else results


def _text(content: list[Json]) -> str:
    return "\n".join(block["text"] for block in content if block["type"] == "text")


def _part(block: Json) -> Json:
    if block["type"] != "image":
        return {"type": "text", "text": block["text"]}
    source = block["source"]
    url = f"data:{source['media_type']};base64,{source['data']}"
    return {"type": "image_url", "image_url": {"url": url}}
