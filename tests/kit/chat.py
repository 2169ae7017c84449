"""A loopback server for Chat Completions, which rejects what OpenAI's API rejects."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "dummy-openai-key"
_PARAMETERS = {"model", "messages", "tools", "stream", "stream_options", "reasoning_effort"}
_PARAMETERS |= {"max_tokens", "max_completion_tokens"}
_FIELDS = {
    "system": set(),
    "user": set(),
    "assistant": {"tool_calls"},
    "tool": {"tool_call_id"},
}
_ids = itertools.count()


def say(text, **more):
    return {"deltas": [{"content": word} for word in re.findall(r"\S+\s*", text)], **more}


def use(*commands, **more):
    """A turn that calls `bash` once for each command, with the arguments in two pieces."""
    deltas = []
    for index, command in enumerate(commands):
        text = json.dumps({"command": command})
        head = {"id": f"call_{next(_ids)}", "type": "function"}
        head["function"] = {"name": "bash", "arguments": text[:5]}
        tail = {"function": {"arguments": text[5:]}}
        deltas += [{"tool_calls": [piece | {"index": index}]} for piece in (head, tail)]
    return {"deltas": deltas, "finish": "tool_calls", **more}


def error(status, message="It failed.", **fields):
    return {"status": status, "body": {"error": {"message": message, **fields}}}


def _bad_part(part):
    if part["type"] == "image_url":
        return not re.fullmatch(r"data:image/\w+;base64,[\w+/=]+", part["image_url"]["url"])
    return part.keys() != {"type", "text"} or part["type"] != "text"


def fault(body, extra=frozenset()):
    """Why the real API would answer 400, if it would. `extra` are more fields of an assistant."""
    if unknown := body.keys() - _PARAMETERS:
        return f"Unrecognized request argument supplied: {min(unknown)}"
    if body.get("tools") == []:
        return "Invalid 'tools': empty array."
    for tool in body.get("tools", []):
        function = tool.get("function", {})
        if not re.fullmatch(r"[\w-]{1,64}", function.get("name", "")):
            return "Invalid 'tools[].function.name'."
        if function["parameters"].get("type") != "object":
            return "Invalid schema for function: it must be of type object."
    owed = []
    for number, message in enumerate(body["messages"]):
        role, content = message["role"], message.get("content")
        if unknown := message.keys() - {"role", "content"} - _FIELDS[role] - extra:
            return f"messages[{number}]: unknown field {min(unknown)}"
        if not isinstance(content, str) and (role != "user" or any(map(_bad_part, content))):
            return f"messages[{number}].content is invalid for the role {role}"
        if role == "tool":
            if message["tool_call_id"] not in owed:
                return f"messages[{number}]: role 'tool' must answer a preceding 'tool_calls'"
            owed.remove(message["tool_call_id"])
        elif owed:
            break
        for call in message.get("tool_calls", []):
            if not 0 < len(call["id"]) <= 40 or call["id"] in owed:
                return f"messages[{number}]: a tool call's id is empty, too long or repeated"
            if not isinstance(call["function"]["arguments"], str):
                return f"messages[{number}]: arguments must be a string"
            owed.append(call["id"])
    return f"These tool_call_ids did not have response messages: {owed}" if owed else None


class ChatServer:
    """Answers from `turns`: dicts as made above, or functions of the request that give one.

    A turn may hold `finish` (None breaks the stream off), `usage` (None sends none), `last` (one
    more chunk), or a whole `body` with its `status` and `type`. `silent` is an event that is set
    when the client hangs up on an answer that never goes on.
    """

    def __init__(self):
        self.turns, self.requests, self.rejected, self.sent = [], [], [], []
        self.extra = set()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                server._handle(self, self.rfile.read(int(self.headers["content-length"])))

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # A stopped run hangs up.
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": KEY}
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def _handle(self, http, raw):
        body = json.loads(raw)
        self.requests.append(body)
        self.sent.append(raw)
        if not http.path.endswith("/v1/chat/completions"):
            turn = error(404, "Invalid URL")
        elif http.headers.get("authorization") != f"Bearer {KEY}":
            turn = error(401, "Incorrect API key provided", code="invalid_api_key")
        elif cause := fault(body, self.extra):
            self.rejected.append(cause)
            turn = error(400, cause, type="invalid_request_error")
        else:
            turn = self.turns.pop(0) if self.turns else say("Done.")
            turn = turn(body) if callable(turn) else turn
        http.send_response(turn.get("status", 200))
        kind = turn.get("type", "application/json" if "body" in turn else "text/event-stream")
        for header in {"retry-after": "0", "x-request-id": "req_7", "content-type": kind}.items():
            http.send_header(*header)
        http.end_headers()
        if "body" in turn:
            http.wfile.write(json.dumps(turn["body"]).encode())
            return
        for chunk in self._chunks(body, turn):
            http.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            if "silent" in turn:
                http.rfile.read(1)
                turn["silent"].set()
                return
        http.wfile.write(b"data: [DONE]\n\n")

    def _chunks(self, body, turn):
        for delta in [{"role": "assistant", "content": ""}, *turn["deltas"]]:
            yield {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        if "last" in turn:
            yield turn["last"]
        if finish := turn.get("finish", "stop"):
            yield {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
            usage = turn.get("usage", self._usage(body))
            if usage and body.get("stream_options", {}).get("include_usage"):
                yield {"choices": [], "usage": usage}

    def _usage(self, body):
        """The cache holds the longest prefix that was seen before. A token is four characters."""
        *earlier, prompt = (json.dumps([r.get("tools"), r["messages"]]) for r in self.requests)
        same = (itertools.takewhile(bool, map(str.__eq__, each, prompt)) for each in earlier)
        shared = max(map(sum, same), default=0)
        return {
            "prompt_tokens": len(prompt) // 4,
            "completion_tokens": 7,
            "prompt_tokens_details": {"cached_tokens": shared // 4},
        }


@pytest.fixture
def chat(home, monkeypatch):
    """A server that the real `openai` SDK is pointed at. It must have rejected nothing."""
    server = ChatServer()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()
    assert server.rejected == []
