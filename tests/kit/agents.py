"""External agents for tests: a small one of our own, and the makers' with a scripted model."""

import gzip
import hashlib
import itertools
import json
import os
import sys
import threading
from contextlib import nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

KEY = "dummy-key-4f1c9a7e"
SMALL = [sys.executable, "-I", "-S", str(Path(__file__).with_name("acp_agent.py"))]
MODELS = {
    "claude": "claude-sonnet-4-5",
    "codex": "gpt-5.5",
    "opencode": "anthropic/claude-sonnet-4-5",
}


def add_agent(name, command, **more):
    """Append an `[agents.NAME]` table to the user's settings."""
    from shepherd_ls.runtime.settings import config_home

    config_home().mkdir(parents=True, exist_ok=True)
    with (config_home() / "config.toml").open("a") as file:
        for key, value in {"command": command, **more}.items():
            print(f"agents.{name}.{key} = {json.dumps(value)}", file=file)


@pytest.fixture
def small_agent(home):
    """The agent of `acp_agent.py`, under the name `small`."""
    add_agent("small", SMALL)
    return "small"


@pytest.fixture
def makers_agents(home):
    """The packages that `shepherd-ls agents install` put into `SHEPHERD_LS_TEST_AGENTS`."""
    if not (folder := os.environ.get("SHEPHERD_LS_TEST_AGENTS")):
        pytest.skip("SHEPHERD_LS_TEST_AGENTS is not set; .ci/install-tools sets it")
    (home / "stores").mkdir(0o700, exist_ok=True)
    (home / "stores" / "agents").symlink_to(Path(folder, "agents"))


def orders(*lines):
    """A prompt for the small agent."""
    return "".join(f"\n> {line}" for line in lines)


def proposed(run):
    return {file.path: run.read(file.path) for file in run.proposal.files}


def processes_under(home):
    """The command lines of the processes whose home is this one, or lies in its store."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            variables = (process / "environ").read_bytes().split(b"\0")
            if any((each + b"/").startswith(b"HOME=%s/" % bytes(home)) for each in variables):
                found.append((process / "cmdline").read_bytes())
    return found


def tools_of(body):
    """Codex's newer models get theirs as items of the conversation, and in namespaces."""
    tools = [tool for each in (body, *body.get("input", ())) for tool in each.get("tools") or ()]
    return [*tools, *(inner for tool in tools for inner in tool.get("tools", ()))]


def _call(body, action):
    """An action as a call of whichever agent's tool does it."""
    names = {tool.get("name") for tool in tools_of(body)}
    match action:
        case ("sh", command) if "exec" in names:
            given = json.dumps({"cmd": command, "yield_time_ms": 30_000})
            return "exec", f"text((await tools.exec_command({given})).output)"
        case ("write", path, text) if "apply_patch" in names:
            lines = "".join(f"+{line}\n" for line in text.splitlines())
            return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"
        case ("write", path, text):
            name, key = ("Write", "file_path") if "Write" in names else ("write", "filePath")
            return name, {key: path, "content": text}
        case ("sh", command) if "exec_command" in names:
            return "exec_command", {"cmd": command, "yield_time_ms": 30_000}
        case ("sh", command):
            return "Bash" if "Bash" in names else "bash", {"command": command, "description": "Run"}
        case ("plan", step):
            todo = {"content": step, "status": "pending", "priority": "high"}
            if "todowrite" in names:
                return "todowrite", {"todos": [todo]}
            return "TaskCreate", {"subject": step, "description": step}
        case ("effect", name, given) if "mcp__shepherd" in names:
            return f"mcp__shepherd.{name}", given
        case ("effect", name, given):
            return next(each for each in names if each and each.endswith(name)), given
    return action


def conversation(body):
    """What a request says to the model, less cache markers and the two forms of plain text."""

    def plain(value):
        if isinstance(value, dict):
            if isinstance(value.get("content"), str):
                value = value | {"content": [{"type": "text", "text": value["content"]}]}
            return {key: plain(each) for key, each in value.items() if key != "cache_control"}
        return [plain(each) for each in value] if isinstance(value, list) else value

    head = [body.get(key) for key in ("model", "tools", "system", "instructions")]
    parts = []
    for message in plain(body.get("messages") or body["input"]):
        content = message.get("content")
        parts += [(message.get("role"), each) for each in content] if content else [message]
    return [*plain(head), *parts]


def _unpaired(body):
    """Why the real API would refuse the calls and results of a request, if it would."""
    owed = set()
    for item in body.get("input") or ():
        if item.get("type", "").endswith("_call"):
            owed.add(item["call_id"])
        elif item.get("type", "").endswith("_output"):
            owed.remove(item["call_id"])
    for message in body.get("messages") or ():
        blocks = message["content"] if isinstance(message["content"], list) else []
        results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
        if set(results) != owed or any(b["type"] != "tool_result" for b in blocks[: len(results)]):
            return f"{owed} are not answered first in {message}"
        owed = {b["id"] for b in blocks if b["type"] == "tool_use"}
    return f"{owed} have no result" if owed else None


def _seal(body, upto, thought):
    before = conversation({"messages": body["messages"][:upto]})
    return hashlib.sha256(json.dumps([before, thought], sort_keys=True).encode()).hexdigest()


def _tampered(body):
    """Thinking is signed over all before it. Reasoning must be followed by the item it led to."""
    for number, message in enumerate(body.get("messages") or ()):
        for block in message["content"] if isinstance(message["content"], list) else ():
            thought = block.get("thinking")
            if thought and block["signature"] != _seal(body, number, thought):
                return f"the signature of {thought!r} does not fit"
    for item, following in itertools.pairwise(body.get("input") or ()):
        if item.get("type") == "reasoning" and item["encrypted_content"] != following.get(
            "call_id"
        ):
            return f"{item} was provided without its required following item"
    return None


class AgentsModel:
    """Speaks the Messages and the Responses API. A request that offers tools takes the next turn.

    A turn is a list of texts and actions: `("sh", command)`, `("write", path, text)` or
    `(tool, input)`. It may be a function of the request that gives one, or an HTTP status.
    `("think", text)` is signed thinking, before a call. `("break", code)` is an error in the
    middle of the stream. `("tokens", count)` sets the size that is reported for the request.
    A request for a title or a summary gets `aside`, and is kept in `asides`.
    """

    def __init__(self):
        self.turns, self.requests, self.rejected = [], [], []
        self.aside, self.asides, self.headers = ["A title"], [], []
        self._ids = itertools.count()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                server._handle(
                    self, json.loads(self.rfile.read(int(self.headers["content-length"])))
                )

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # A stopped run hangs up.
        url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"}
        self.env |= {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def _handle(self, http, body):
        given = http.headers.get("x-api-key") or http.headers.get("authorization")
        self.headers.append(http.headers)
        is_summary = "compaction" in (
            http.headers.get("x-claude-code-request-class"),
            json.loads(http.headers.get("x-codex-turn-metadata", "{}")).get("request_kind"),
        )
        if given.removeprefix("Bearer ") != KEY:
            turn = 401
        elif cause := _unpaired(body) or _tampered(body):
            self.rejected.append(cause)
            turn = 400
        elif tools_of(body) and not (is_summary or body.get("text", {}).get("format")):
            self.requests.append(body)
            turn = self.turns.pop(0) if self.turns else ["Done."]
        else:
            self.asides.append(body)
            turn = self.aside
        turn = turn(body) if callable(turn) else turn
        if not (body.get("stream") or isinstance(turn, int)):
            turn = 529  # Claude Code asks in this way once, after a stream has broken.
        http.send_response(turn if isinstance(turn, int) else 200)
        http.send_header("retry-after", "0")
        if isinstance(turn, int):
            http.send_header("content-type", "application/json")
            http.end_headers()
            error = {"type": "api_error", "message": f"It failed for {given}"}
            http.wfile.write(json.dumps({"type": "error", "error": error}).encode())
            return
        http.send_header("content-type", "text/event-stream")
        if packs := "gzip" in http.headers.get("accept-encoding", ""):
            http.send_header("content-encoding", "gzip")
        http.end_headers()
        tokens = next((part[1] for part in turn if part[0] == "tokens"), 1000)
        parts = [part for part in turn if part[0] != "tokens"]
        events = (self._messages if "messages" in body else self._responses)(body, parts, tokens)
        with gzip.open(http.wfile, "wb") if packs else nullcontext(http.wfile) as stream:
            for kind, rest in events:
                data = json.dumps({"type": kind} | rest)
                stream.write(f"event: {kind}\ndata: {data}\n\n".encode())
                stream.flush()

    def _messages(self, body, turn, tokens):
        message = {"id": f"msg_{next(self._ids)}", "type": "message", "role": "assistant"}
        usage = {"input_tokens": tokens - 900, "cache_read_input_tokens": 900, "output_tokens": 1}
        yield (
            "message_start",
            {"message": message | {"model": body["model"], "content": [], "usage": usage}},
        )
        for index, part in enumerate(turn):
            if isinstance(part, str):
                block, deltas = {"type": "text", "text": ""}, [{"type": "text_delta", "text": part}]
            elif part[0] == "break":
                yield "error", {"error": {"type": part[1], "message": "It broke."}}
                return
            elif part[0] == "think":
                block = {"type": "thinking", "thinking": "", "signature": ""}
                seal = _seal(body, len(body["messages"]), part[1])
                deltas = [{"type": "thinking_delta", "thinking": part[1]}]
                deltas += [{"type": "signature_delta", "signature": seal}]
            else:
                name, given = _call(body, part)
                block = {
                    "type": "tool_use",
                    "id": f"toolu_{next(self._ids)}",
                    "name": name,
                    "input": {},
                }
                deltas = [{"type": "input_json_delta", "partial_json": json.dumps(given)}]
            yield "content_block_start", {"index": index, "content_block": block}
            yield "ping", {}
            for delta in deltas:
                yield "content_block_delta", {"index": index, "delta": delta}
            yield "content_block_stop", {"index": index}
        stop = "end_turn" if all(isinstance(part, str) for part in turn) else "tool_use"
        yield "message_delta", {"delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}}
        yield "message_stop", {}

    def _responses(self, body, turn, tokens):
        response = {"id": f"resp_{next(self._ids)}", "created_at": 1, "model": body["model"]}
        yield "response.created", {"response": response}
        items, calls = [], f"call_{next(self._ids)}"
        for index, part in enumerate(turn):
            item, at = (
                {"id": f"item_{next(self._ids)}", "status": "completed"},
                {"output_index": index},
            )
            if isinstance(part, str):
                item |= {"type": "message", "role": "assistant"}
                yield "response.output_item.added", at | {"item": item | {"content": []}}
                yield "response.output_text.delta", at | {"item_id": item["id"], "delta": part}
                item["content"] = [{"type": "output_text", "text": part, "annotations": []}]
            elif part[0] == "break":
                error = {"code": part[1], "message": "It broke."}
                yield "response.failed", {"response": response | {"error": error}}
                return
            elif part[0] == "think":
                item |= {"type": "reasoning", "encrypted_content": f"{calls}_{index + 1}"}
                item["summary"] = [{"type": "summary_text", "text": part[1]}]
                yield "response.output_item.added", at | {"item": item}
            else:
                name, given = _call(body, part)
                space, _, name = name.rpartition(".")
                item |= {"call_id": f"{calls}_{index}", "name": name}
                item |= {"namespace": space} if space else {}
                if isinstance(given, str):
                    item |= {"type": "custom_tool_call", "input": given}
                else:
                    item |= {"type": "function_call", "arguments": json.dumps(given)}
                yield "response.output_item.added", at | {"item": item}
            items.append(item)
            yield "response.output_item.done", at | {"item": item}
        usage = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        usage["input_tokens_details"] = {"cached_tokens": 900, "cache_write_tokens": 40}
        yield "response.completed", {"response": response | {"output": items, "usage": usage}}


@pytest.fixture
def model(home, monkeypatch):
    """A scripted model behind the gateway. It must have rejected nothing."""
    server = AgentsModel()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()
    assert server.rejected == []
