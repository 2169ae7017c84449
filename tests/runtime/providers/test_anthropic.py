"""The Anthropic SDK's clients, their credentials and proxies, against loopback servers."""

import json
import select
import socket
import socketserver
import subprocess
import sys
import threading

import pytest

import shepherd_ls as sp
from shepherd_ls.runtime.errors import ModelError
from tests.kit.folders import write
from tests.kit.messages import KEY, MessagesServer, error, say, use
from tests.kit.scripts import proposed


@pytest.fixture
def server():
    """Like `api`, but no variable names it."""
    server = MessagesServer()
    yield server
    server.close()
    assert server.rejected == []


def export(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_a_server_that_counts_nothing_works_and_is_still_compacted(ws, api, configure):
    configure(context_tokens=10_000)
    api.turns = [use("seq 9000", tokens=None), say("SUMMARY", tokens=None), say("Ok", tokens=None)]
    run = ws.run(prompt="Go.")
    assert (run.status, run.result, run.to_json()["usage"]["cost"]) == ("done", "Ok", None)


def test_thinking_that_the_server_no_longer_takes_is_left_out(ws, api):
    bad = error(400, "invalid_request_error", "messages.1: Invalid `signature` in `thinking` block")
    api.turns = [use("touch a"), bad, use("touch b")]
    run = ws.run(prompt="Go.")
    assert (run.status, sorted(proposed(run))) == ("done", ["a", "b"])
    turns = [message["content"] for message in api.requests[-1]["messages"][1::2]]
    assert [content[0]["type"] for content in turns] == ["tool_use", "thinking"]


def test_a_spending_limit_is_not_retried_and_errors_keep_the_request_id(ws, api):
    limit = error(429, "rate_limit_error", "You have reached your monthly spend limit.")
    api.turns = [limit | {"headers": {"request-id": "req_9"}}]
    run = ws.run(prompt="Go.")
    assert "spend no more" in run.error and "req_9" in run.error and len(api.requests) == 1


def test_a_profile_on_disk_signs_in_but_not_to_a_server_named_elsewhere(
    ws, home, server, monkeypatch
):
    folder = home / ".config/anthropic"
    profile = {"authentication": {"type": "user_oauth"}, "base_url": server.url}
    token = {"type": "oauth_token", "access_token": KEY, "expires_at": 2**32}
    files = {"configs/default.json": profile, "credentials/default.json": token}
    write(folder, {name: json.dumps(value) for name, value in files.items()})
    (folder / "credentials/default.json").chmod(0o600)
    monkeypatch.setenv("HTTPS_PROXY", server.url)  # Should the profile be ignored, nothing leaves.
    run = ws.run(prompt="Go.")
    assert (run.error, run.result) == (None, "Done.")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    assert "401" in ws.run(prompt="Go.").error


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("bedrock", "/model/m/invoke-with-response-stream"),
        ("vertex", "/projects/p/locations/r/publishers/anthropic/models/m:streamRawPredict"),
        ("foundry", "/v1/messages"),
    ],
)
def test_each_cloud_is_called_through_its_own_client(
    ws, home, server, configure, monkeypatch, provider, path
):
    account = {"type": "external_account_authorized_user", "token_url": f"{server.url}/token"}
    account |= dict.fromkeys(("client_id", "client_secret", "refresh_token"), "dummy")
    write(home, {"google.json": json.dumps(account)})
    export(
        monkeypatch,
        AWS_REGION="r",
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY="dummy",
        CLOUD_ML_REGION="r",
        ANTHROPIC_VERTEX_PROJECT_ID="p",
        GOOGLE_CLOUD_PROJECT="p",
        GOOGLE_APPLICATION_CREDENTIALS=str(home / "google.json"),
        ANTHROPIC_FOUNDRY_API_KEY=KEY,
        HTTPS_PROXY=server.url,  # Whatever else a client may look up, nothing leaves.
    )
    configure(provider=provider, base_url=server.url, model="m", retries=1)
    server.turns = [error(429), use("touch a")]
    run = ws.run(prompt="Go.")
    assert (run.error, run.result, proposed(run)) == (None, "Done.", {"a": "added"})
    assert server.paths == [path] * 3


@pytest.mark.long
def test_with_no_cloud_credential_there_is_one_line_and_no_metadata_service_is_asked(
    project, server, configure, monkeypatch
):
    host = server.url.removeprefix("http://")
    export(
        monkeypatch,
        AWS_REGION="r",
        CLOUD_ML_REGION="r",
        ANTHROPIC_VERTEX_PROJECT_ID="p",
        ANTHROPIC_BEDROCK_BASE_URL=server.url,
        ANTHROPIC_VERTEX_BASE_URL=server.url,
        AWS_EC2_METADATA_SERVICE_ENDPOINT=server.url,
        GCE_METADATA_HOST=host,
        GCE_METADATA_IP=host,
    )
    # Google's library reads its variables when it is imported, so this takes a new process.
    code = "import shepherd_ls as sp\nfor name in 'bedrock', 'vertex':\n"
    code += "    print(sp.open().run(prompt='Go.', provider=name).error)"
    said = subprocess.check_output([sys.executable, "-c", code], cwd=project, text=True)
    aws, google = said.splitlines()
    assert "sign in to AWS" in aws and "gcloud auth" in google
    assert server.connections == 0


@pytest.fixture
def socks(server):
    """A SOCKS 5 proxy that notes the name it is asked for, and always connects to the server."""
    asked = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            near = self.request
            near.recv(16)
            near.sendall(b"\5\0")
            asked.append(near.recv(300)[5:-2].decode())
            near.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", server.port)) as far:
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                    (far if ready is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads, proxy.asked = True, asked
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_a_model_is_reached_through_an_http_or_a_socks_proxy(ws, server, socks, monkeypatch):
    export(monkeypatch, ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=f"http://localhost:{server.port}")

    def ask(proxy):
        monkeypatch.setenv("all_proxy", proxy)
        message = {"role": "user", "content": [{"type": "text", "text": "Go."}]}
        return ws.provider().complete(sp.Request("Work.", [message]), sp.Stream()).text

    address = f"127.0.0.1:{socks.server_address[1]}"
    assert ask(f"socks5://{address}") == ask(f"socks5h://{address}") == ask(server.url) == "Done."
    assert socks.asked == ["localhost"] * 2
    assert server.paths[-1].startswith("http://localhost:")
    with pytest.raises(ModelError, match=r"all_proxy names a socks4://.*socks5://") as raised:
        ask(f"socks4://me:secret@{address}")
    assert "secret" not in str(raised.value)
