"""A loopback server for the Messages API, which rejects what the real one rejects.

It also answers at Bedrock's and Vertex's paths, in their forms, and gives out Google's tokens.
"""

import base64
import hashlib
import itertools
import json
import re
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

KEY = "dummy-key"


def say(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


def use(*commands, think=True, **more):
    """A turn that thinks, then calls `bash` once for each command."""
    calls = [{"type": "tool_use", "name": "bash", "input": {"command": c}} for c in commands]
    return {"content": [{"type": "thinking", "thinking": "Hm."}] * think + calls, **more}


def error(status, kind="api_error", message="It failed."):
    return {"status": status, "error": {"type": kind, "message": message}}


def unmarked(value):
    """Without cache breakpoints, which are no part of the prompt."""
    if isinstance(value, dict):
        return {k: unmarked(v) for k, v in value.items() if k != "cache_control"}
    return [unmarked(item) for item in value] if isinstance(value, list) else value


def _hash(*values):
    return hashlib.sha256(json.dumps(unmarked(list(values))).encode()).hexdigest()


def _signature(body, upto, thinking):
    prefix = body["model"], body.get("tools"), body.get("system"), body["messages"][:upto]
    return _hash(*prefix, thinking)


def fault(body):
    """Why the real API would answer 400, if it would."""
    messages = body["messages"]
    if json.dumps(body).count('"cache_control"') > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    if not messages or messages[0]["role"] != "user":
        return "The first message must be the user's."
    owed, seen = set(), set()
    for number, message in enumerate(messages):
        blocks = message["content"]
        if not blocks:
            return f"messages.{number}: content must not be empty"
        results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
        if sorted(results) != sorted(owed):
            return f"messages.{number}: tool_result ids {results} do not match tool_use ids {owed}"
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            return f"messages.{number}: tool_result blocks must come first"
        owed = {block["id"] for block in blocks if block["type"] == "tool_use"}
        if owed & seen or not all(re.fullmatch(r"[\w-]+", key) for key in owed):
            return f"messages.{number}: tool_use ids must be unique words"
        seen |= owed
        for block in blocks:
            if block["type"] == "text" and (
                not block["text"].strip() or block.keys() - {"type", "text", "cache_control"}
            ):
                return f"messages.{number}: a text block is blank or has extra fields"
            if block["type"] == "thinking" and (
                "cache_control" in block
                or block["signature"] != _signature(body, number, block["thinking"])
            ):
                return f"messages.{number}: a thinking block, or what precedes it, was modified"
    return f"tool_use ids {owed} have no tool_result" if owed else None


def _aws_frame(event):
    """One message of AWS's binary event stream."""
    names = {b":message-type": b"event", b":event-type": b"chunk"}
    head = b"".join(bytes([len(k), *k, 7, 0, len(v), *v]) for k, v in names.items())
    body = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", len(head) + len(body) + 16, len(head))
    for part in (b"", head + body):
        frame += part + struct.pack(">I", zlib.crc32(frame + part))
    return frame


class MessagesServer:
    """Answers from `turns`: dicts as made above, or functions of the request that give one.

    A turn may also hold `stop_reason`, `tokens` (the input count to report, or None for no counts
    at all) and `cut`: "close", "empty" or "error", to break the stream; `headers`; and `silent`, an
    event that is set when the client hangs up on an answer that never goes on; and `hold`, an
    event for which the end of the answer waits.
    """

    def __init__(self):
        self.turns = []
        self.requests = []
        self.rejected = []
        self.paths = []
        self.connections = 0
        self._cache = set()
        self._ids = itertools.count()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def handle(self):
                server.connections += 1
                super().handle()

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                if self.path != "/token":
                    server._handle(self, json.loads(body))
                    return
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"access_token": KEY, "expires_in": 3600}).encode())

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # A stopped run hangs up.
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def _handle(self, http, body):
        self.paths.append(http.path)
        in_path = re.search(r"/models?/([^/:]+)", http.path)
        misplaced = in_path and ("model" in body or "anthropic_version" not in body)
        body |= {"model": in_path[1]} if in_path else {}
        self.requests.append(body)
        if KEY not in (http.headers.get("authorization") or http.headers.get("x-api-key") or ""):
            turn = error(401, "authentication_error", "invalid key")
        elif cause := "The body is not in this cloud's form." if misplaced else fault(body):
            self.rejected.append(cause)
            turn = error(400, "invalid_request_error", cause)
        else:
            turn = self.turns.pop(0) if self.turns else say("Done.")
            turn = turn(body) if callable(turn) else turn
        http.send_response(turn.get("status", 200))
        for header in ({"retry-after": "0"} | turn.get("headers", {})).items():
            http.send_header(*header)
        http.send_header(
            "content-type", "application/json" if "error" in turn else "text/event-stream"
        )
        http.end_headers()
        if "error" in turn:
            http.wfile.write(json.dumps({"type": "error", "error": turn["error"]}).encode())
            return
        for event in self._events(body, turn):
            if event["type"] == "message_delta" and "hold" in turn:
                turn["hold"].wait(300)
            if turn.get("tokens", 0) is None:
                event.get("message", event).pop("usage", None)
            if http.path.startswith("/model/"):
                http.wfile.write(_aws_frame(event))
            else:
                http.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
            if "silent" in turn:
                http.rfile.read(1)
                turn["silent"].set()
                return

    def _usage(self, body):
        """Entries exist only at breakpoints. A token is four characters."""
        prefix = [body["model"], body.get("tools"), body.get("system")]
        read, written = 0, []
        for message in body["messages"]:
            prefix.append(message)
            if "cache_control" in message["content"][-1]:
                written.append(_hash(*prefix))
                read = (
                    len(json.dumps(unmarked(prefix))) // 4 if written[-1] in self._cache else read
                )
        self._cache.update(written)
        fresh = len(json.dumps(unmarked(prefix))) // 4 - read
        return {
            "input_tokens": 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": fresh,
        }

    def _events(self, body, turn):
        if turn.get("cut") == "empty":
            return
        usage = self._usage(body) | {"output_tokens": 1}
        if "tokens" in turn:
            usage = {"input_tokens": turn["tokens"], "output_tokens": 1}
        message = {"id": "msg", "type": "message", "role": "assistant", "model": body["model"]}
        yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
        for index, block in enumerate(turn["content"]):
            opening, deltas = self._block(body, block)
            yield {"type": "content_block_start", "index": index, "content_block": opening}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        if turn.get("cut") == "error":
            yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
        if "cut" not in turn:
            calls = any(block["type"] == "tool_use" for block in turn["content"])
            delta = {"stop_reason": turn.get("stop_reason", "tool_use" if calls else "end_turn")}
            yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 7}}
            yield {"type": "message_stop"}

    def _block(self, body, block):
        match block["type"]:
            case "text":
                words = re.findall(r"\S*\s*", block["text"])[:-1]
                return block | {"text": ""}, [{"type": "text_delta", "text": w} for w in words]
            case "thinking":
                signature = _signature(body, len(body["messages"]), block["thinking"])
                return block | {"thinking": "", "signature": ""}, [
                    {"type": "thinking_delta", "thinking": block["thinking"]},
                    {"type": "signature_delta", "signature": signature},
                ]
            case "tool_use":
                text = json.dumps(block["input"])
                return block | {"id": f"toolu_{next(self._ids)}", "input": {}}, [
                    {"type": "input_json_delta", "partial_json": part}
                    for part in (text[:5], text[5:])
                ]
        return block, []


@pytest.fixture
def api(home, monkeypatch):
    """A server that the product's real SDK is pointed at. It must have rejected nothing."""
    server = MessagesServer()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()
    assert server.rejected == []
