"""What is fuzzed. A check feeds bytes to a parser, and raises if that fails in an unplanned way.

This module does not need atheris, so the tests use it to replay what the fuzzer has found.
"""

from __future__ import annotations

import io
import json
import os
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

import shepherd_ls as sp
from shepherd_ls.handlers.protocol.inbox import Frames
from shepherd_ls.runtime import settings
from shepherd_ls.runtime.agents.agent import PROFILES
from shepherd_ls.runtime.errors import UsageError
from shepherd_ls.runtime.gateway.routes import BASES, ROUTES, Upstream
from shepherd_ls.runtime.gateway.server import Exchange, Gateway, Refused
from shepherd_ls.runtime.gateway.wire import Denial, Edits, Json, Returned
from shepherd_ls.runtime.jail import shell
from shepherd_ls.runtime.jail.launcher import wire
from shepherd_ls.runtime.jail.network import http
from shepherd_ls.runtime.layers.gitfiles import config, wildcards
from shepherd_ls.runtime.review.patch.apply import edits

Check = Callable[[bytes], None]


class Target(NamedTuple):
    prepare: Callable[[Path], Check]
    """It is given an empty folder."""
    seeds: tuple[bytes, ...]
    words: tuple[bytes, ...] = ()


def _sent(data: bytes) -> socket.socket:
    """A socket from which these bytes can be read, and then its end."""
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(data)
    return ours


def patch(folder: Path) -> Check:
    (folder / "project/d").mkdir(parents=True)
    for name in ("a", "d/b"):
        (folder / "project" / name).write_text("1\n2\n3\n")
    (folder / "project/link").symlink_to("d")
    ws = sp.open(folder / "project")
    base = ws.freeze()

    def check(data: bytes) -> None:
        with suppress(UsageError):
            for path in edits(ws.layer_store, base, data):
                assert not {"", ".", "..", ".git"} & set(path.split("/")) and "\0" not in path

    return check


def shell_state(data: bytes) -> None:
    if saved := shell.parse(data):
        assert shell.folder_of(saved.script) == os.fsdecode(data).split("\0")[1]
        assert "\0" not in saved.script and all(0 <= pid < 2**31 for pid in saved.jobs)


def proxy(data: bytes) -> None:
    with _sent(data) as client, suppress(http.Answer):
        request = http.Request.read(client)
        # Whatever the client wrote, the server is to see one request, for the host that was judged.
        *lines, blank, rest = re.split(b"\r\n|\r|\n", request.head(request.path))
        assert all(lines) and (blank, rest) == (b"", b"") and b"\0" not in b"".join(lines)
        assert sum(line.lower().startswith(b"host:") for line in lines) == 1
        assert 0 < request.port < 1 << 16 and (request.body_size or 0) >= 0


class _Parsing:
    """A conductor that does with a request all that needs no run, and lets none go upstream."""

    def __init__(self) -> None:
        self.results: list[Returned] = []
        self.was_asked = False

    def admit(self, exchange: Exchange) -> NoReturn:
        self.was_asked = True
        for profile in PROFILES.values():
            profile.role(exchange.headers, exchange.request)
        if api := exchange.route.wire:
            self.results += api.results(exchange.request).values()
            self.results.append(Returned(api.prompt(exchange.request), False))
            api.edit(exchange.request, Edits({"a": Denial("sh", {}, "No.")}, {"b"}, {"a": ["Hi."]}))
        raise Refused(418, json.dumps(exchange.request))

    def use_tools(self, message: Json) -> None:
        self.was_asked = True


class _Local(socket.socket):
    def setsockopt(self, *_: object) -> None:
        """The handler sets an option of TCP."""


def gateway(_: Path) -> Check:
    server = Gateway(dict.fromkeys(BASES, Upstream("", "", "")), _Parsing())
    server.close()  # Its listener: the requests come over a pair of sockets.
    server.token = "token"

    def answer(request: bytes) -> bytes:
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(request)
            theirs.shutdown(socket.SHUT_WR)
            with _Local(fileno=ours.detach()) as client:
                server.attend(client)
                client.shutdown(socket.SHUT_WR)
                return theirs.recv(64)

    def check(data: bytes) -> None:
        server.conductor = conductor = _Parsing()
        answer(data)
        assert b"token" in data or not conductor.was_asked
        for path in ROUTES:
            assert answer(_POST % (path.encode(), len(data), data)).startswith(b"HTTP/1.0 4")
        assert all(isinstance(each.text, str) for each in conductor.results)

    return check


def launcher(data: bytes) -> None:
    for framed in (data, len(data).to_bytes(4, "big") + data):
        with _sent(framed) as peer, suppress(EOFError):
            while True:
                assert isinstance(wire.receive(peer)[0], dict)


def editor(data: bytes) -> None:
    """A sound message is found again after whatever has come in frames before it."""
    frames = Frames(io.BufferedReader(io.BytesIO(data)))
    while frames.read() is not None:
        pass
    stream = b"".join(b"Content-Length: %d\r\n\r\n%b" % (len(it), it) for it in (data, b"{}"))
    frames = Frames(io.BufferedReader(io.BytesIO(stream)))
    assert [frames.read() for _ in range(3)] == [data, b"{}", None]


def project_settings(folder: Path) -> Check:
    def check(data: bytes) -> None:
        with suppress(UsageError):
            json.dumps(settings.needing_consent(folder, data), default=vars)

    return check


def git_files(data: bytes) -> None:
    config.parse(data)
    wildcards.ignore_file(os.fsdecode(data), len(data) % 2 == 0)(b"d/" + b"a" * 50, False)


_POST = b"POST %b HTTP/1.1\r\nx-api-key: token\r\ncontent-length: %d\r\n\r\n%b"
_MESSAGES = [
    {"role": role, "content": [block]}
    for call in "ab"
    for role, block in (
        ("assistant", {"type": "tool_use", "id": call, "name": "sh", "input": {}}),
        ("user", {"type": "tool_result", "tool_use_id": call, "content": [{"text": "1"}]}),
    )
]
_ITEMS = [
    {"type": kind, "call_id": call, "arguments": "{}", "output": "1"}
    for call in "ab"
    for kind in ("function_call", "function_call_output")
]
_HUNK = b"@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3\n"
_DIFF = b"diff --git a/a b/a\nindex 01e79c3..d8eb098 100644\n--- a/a\n+++ b/a\n" + _HUNK
_MAIL = b"From 0 Mon Sep 17 00:00:00 2001\nSubject: x\n%b\nWords\n---\n"

TARGETS = {
    "patch": Target(
        patch,
        (
            _DIFF + b"\\ No newline at end of file\n",
            b"--- d/b.orig\t2020-01-01 00:00:00 +0000\n+++ d/b\t1970-01-01 00:00:00\n" + _HUNK,
            b'diff --git a/a "b/\\303\\t"\nrename from a\nrename to "\\303\\t"\n',
            b"diff --git a/a b/c\nold mode 100644\nnew mode 120000\ncopy from a\ncopy to link/c\n",
            b"diff --git a/n b/n\nnew file mode 100644\nGIT binary patch\n"
            b"literal 2\nJcmZQz0ssI600RI3\n\n",
            _MAIL % b"" + _DIFF + _MAIL % b"Content-Transfer-Encoding: quoted-printable\n" + _DIFF,
            _MAIL % b"Content-Type: multipart/mixed; boundary=b\n" + b"--b\n\n" + _DIFF + b"--b--",
            _DIFF.decode().encode("utf-16"),
        ),
        (b"/dev/null", b"../", b".git/", b"deleted file mode 100644\n", b"delta ", b"base64"),
    ),
    "shell": Target(
        lambda _: shell_state,
        (
            b'declare -x A="1"\n\0/it\'s\0f () { :; }\n\0'
            b"[1]+  12 Running  a\n     13     | b &\n\0[1]+  Running  a | b &  (wd: /)\n\0"
            b"declare -a B=([0]=$'x\\n')\ndeclare -- C='\n'\n\0end",
        ),
    ),
    "proxy": Target(
        lambda _: proxy,
        (
            b"CONNECT [::1]:443 HTTP/1.1\r\nProxy-Connection: close\r\n\r\n",
            b"POST http://a.test:80/p?q HTTP/1.0\r\nHost: b.test\r\nContent-Length: 1\r\n\r\nx",
        ),
        (b"CHECK ", b"Transfer-Encoding: chunked\r\n", b"\n", b"\r"),
    ),
    "gateway": Target(
        gateway,
        (
            _POST % (b"/anthropic/v1/messages?beta=true", 2, b"{}"),
            json.dumps({"messages": _MESSAGES, "tools": [{"type": "custom"}]}).encode(),
            json.dumps({"input": [*_ITEMS, {"role": "user", "content": "Go"}]}).encode(),
        ),
        (b"null", b"[]", b"{}", b"1e999", b"web_", b"Authorization: Bearer ", b"/mcp"),
    ),
    "launcher": Target(lambda _: launcher, (b'{"exit": 0}', b'\0\0\0\x0f{"ready": true}')),
    "editor": Target(
        lambda _: editor,
        (
            b'Content-Length: 8\r\nContent-Type: x\r\n\r\n{"id":1}',
            b'Content-Length: 999999999\r\n\r\n{"jsonrpc":"2.0","id":"a"}Content-Length: 0\r\n\r\n',
        ),
    ),
    "settings": Target(
        project_settings,
        (
            b'max_turns = 3\nmax_cost = 1.5\nnetwork = ["a.test:1"]\nenv.A = "b"\ncriu = "~/c"\n',
            b'expose = [".env"]\ncaches = ["~/c"]\n[toolchains.t]\nprograms = ["~/p"]\n',
            b'[prices.m]\ninput = 1\noutput = 2\n[mcp.s]\ncommand = ["x"]\nread_only = ["t"]\n',
        ),
        (b"\\u0000", b"nan", b"1979-05-27", b'url = "http://'),
    ),
    "git": Target(
        lambda _: git_files,
        (b"*a*a*b\n!/d/**/[!a-c[:alpha:]]?\\ \n", b'[a "b\\""]\n\tc = "d\\n" \\\n e ; f\n'),
    ),
}
