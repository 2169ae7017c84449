"""A client that sends what no editor should. Its server has a cap on memory."""

import json
import subprocess
from dataclasses import fields

import pytest

from shepherd_ls.handlers import commands, requests
from shepherd_ls.handlers.protocol.inbox import LARGEST
from tests.kit.cli import capped
from tests.kit.folders import write
from tests.kit.lsp import SERVER
from tests.kit.scripts import bash, play

INVALID_REQUEST, INVALID_PARAMS, INTERNAL, NOT_JSON = -32600, -32602, -32603, -32700


class Line:
    def __init__(self, process):
        self._process = process
        self.shown = []

    def write(self, data):
        self._process.stdin.write(data)
        self._process.stdin.flush()

    def send(self, body):
        self.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def reply(self):
        while True:
            length, *_ = iter(self._process.stdout.readline, b"\r\n")
            body = self._process.stdout.read(int(length.split()[1]))
            message = json.loads(body, parse_constant=pytest.fail)  # As an editor's parser does.
            if "method" not in message:
                return message
            if message["method"] == "window/showMessage":
                self.shown.append(message["params"]["message"])

    def ask(self, method, params):
        self.send(request(method, json.dumps(params).encode()))
        return self.reply()

    def order(self, name, *arguments):
        return self.ask("workspace/executeCommand", {"command": name, "arguments": arguments})


def request(method, params):
    return b'{"jsonrpc":"2.0","id":7,"method":"%b","params":%b}' % (method.encode(), params)


@pytest.fixture
def line(project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(capped(*SERVER), **pipes) as process:
        line = Line(process)
        line.ask("initialize", {"rootUri": project.as_uri(), "capabilities": {}})
        yield line
        process.stdin.close()


def test_every_request_gets_an_answer(line, ws):
    hover = {"textDocument": {"uri": "file:///a"}, "position": {"line": -1, "character": 0}}
    deep = b'{"params":%b,"id":7,"jsonrpc":"2.0","method":"shepherd/runs"}'
    for body, code, words in [
        (request("textDocument/hover", json.dumps(hover).encode()), INVALID_PARAMS, "line"),
        (request("textDocument/hover", b"{}"), INVALID_PARAMS, "missing"),
        (request("shepherd/runs", b"{,}"), NOT_JSON, "not JSON"),
        (request("shepherd/runs", b"1" * 5000), NOT_JSON, "digits"),
        (request("shepherd/runs", b'"\xff"'), NOT_JSON, "utf-8"),
        (deep % (b"[" * 200 + b"]" * 200), INVALID_REQUEST, "100 levels"),
        (deep % (b"[" * 99_999 + b"]" * 99_999), INVALID_REQUEST, "100 levels"),
        (b'{"id":7,"method":"shepherd/runs"}', INVALID_REQUEST, "JSON-RPC"),
        (b'{"jsonrpc":"2.0","id":7,"method":3}', INVALID_REQUEST, "JSON-RPC"),
    ]:
        line.send(body)
        reply = line.reply()
        assert (reply["id"], reply["error"]["code"]) == (7, code)
        assert words in reply["error"]["message"]
    for nameless in (b"", b"[]", b'{"jsonrpc":"2.0","method":"textDocument/didOpen"}'):
        line.send(nameless)

    line.write(b"Content-Length: %b\r\n\r\n%b" % (b"9" * 5000, request("shepherd/runs", b"{}")))
    assert "128 MiB" in line.reply()["error"]["message"] and len(line.shown) == 3
    line.send(deep % (b'"%b"' % (b"x" * LARGEST)))
    assert "128 MiB" in line.reply()["error"]["message"]

    assert "nothing to do" in line.order("shepherd.run")["error"]["message"] and not ws.runs()
    inner = {"later": {"jsonrpc": "2.0", "id": 1, "method": "initialize"}}
    assert line.ask("shepherd/runs", inner)["result"] == []
    line.ask("shutdown", None)
    assert line.ask("shepherd/runs", {})["error"]["code"] == INVALID_REQUEST


def test_a_number_that_json_cannot_spell_does_not_cost_the_answer(line, ws):
    run = play(ws, bash("echo NaN", timeout=json.loads("1e999")))
    steps = line.ask("shepherd/trace", {"run": run.id})["result"]
    (call,) = (each for each in steps if each["kind"] == "tool")
    assert call["input"] == {"command": "echo NaN", "timeout": None}


def test_no_odd_value_in_any_field_is_an_internal_error(line, ws, project):
    write(project, {"a": "1\n"})
    run = ws.exec(["sh", "-c", "echo 2 >a"])
    sound = {"run": run.id, "path": "a", "text": "x", "uri": (project / "a").as_uri(), "step": 0}
    sound |= {"hunk": "x", "host": "example.test", "command": ["true"]}
    faults = []
    for name, (kind, _) in (requests.REQUESTS | commands.COMMANDS).items():
        for field in fields(kind):
            is_prose = field.name in ("text", "was", "prompt", "message")  # It would start a run.
            for odd in ("a\ud800", ["a\ud800"], 10**400, ["a\0"], *["a\0"] * (not is_prose)):
                given = {each.name: sound.get(each.name) for each in fields(kind)}
                given[field.name] = odd
                reply = line.ask(name, given) if "/" in name else line.order(name, given)
                if reply.get("error", {}).get("code") == INTERNAL:
                    faults.append((name, field.name, odd))
    assert not faults
