"""The way out to named hosts. Every server here is a fixture on loopback."""

import sys

import pytest

from shepherd_ls.runtime.jail.network.hosts import Hosts
from shepherd_ls.runtime.settings import config_home
from tests.kit.folders import write
from tests.kit.scripts import outputs, play, script, tools

FETCH = """
import http.client, os, sys, urllib.error, urllib.request
how, port = sys.argv[1], int(sys.argv[2])
try:
    if how == "plain":
        request = urllib.request.Request(f"http://127.0.0.1:{port}/plain")
        request.set_proxy(os.environ["http_proxy"].removeprefix("http://"), "http")
        print(urllib.request.urlopen(request).read().decode())
    elif how == "default":
        print(urllib.request.urlopen(f"http://127.0.0.1:{port}/default").read().decode())
    else:
        proxy = os.environ["HTTPS_PROXY"].removeprefix("http://")
        link = http.client.HTTPConnection(proxy if how == "tunnel" else f"127.0.0.1:{port}")
        if how == "tunnel":
            link.set_tunnel("127.0.0.1", port)
        link.request("GET", f"/{how}")
        print(link.getresponse().read().decode())
except urllib.error.HTTPError as error:
    print(error.read().decode())
except OSError as error:
    print("failed:", error)
"""


def fetches(project, port, *ways):
    write(project, {"fetch.py": FETCH})
    return [f"{sys.executable} -S fetch.py {way} {port}" for way in ways]


def test_a_refusal_is_in_the_trace_with_a_cure_that_works(backend, ws, project, site):
    port = site.server_port
    run = play(ws, *fetches(project, port, "plain", "tunnel"))
    assert site.requests == []
    for step in tools(run):
        (asked,) = step.payload.network
        assert (asked["host"], asked["port"], asked["allowed"]) == ("127.0.0.1", port, False)
        assert f'"127.0.0.1:{port}"' in asked["cure"]
        assert "not an allowed host" in step.output

    write(config_home(), {"config.toml": f'network = ["127.0.0.1:{port}"]'})
    run = play(ws, *fetches(project, port, "default", "tunnel", "direct"))
    assert [each[:7] for each in outputs(run)] == ["served "] * 3
    allowed = [{"host": "127.0.0.1", "port": port, "allowed": True}]
    assert [step.payload.network for step in tools(run)] == [allowed] * 3
    assert [path for path, _ in site.requests] == ["/default", "/tunnel", "/direct"]


def test_a_grant_opens_its_host_for_that_task_alone(backend, ws, project, site):
    source = (
        "import shepherd_ls as sp\n@sp.task\n"
        f'def get(repo: sp.May[sp.GitRepo, sp.Network("127.0.0.1:{site.server_port}")]) -> str:\n'
        '    """Fetch."""\n'
    )
    write(config_home(), {"tasks.py": source})
    (command,) = fetches(project, site.server_port, "tunnel")
    assert outputs(ws.run("get", provider=script(command))) == ["served /tunnel\n"]
    assert "403" in outputs(play(ws, command))[0]


def test_an_allowed_name_is_no_way_to_this_machine(ask, site):
    name, address = f"app.test:{site.server_port}", f"127.0.0.1:{site.server_port}"
    request = f"GET http://{name}/ HTTP/1.1\r\n\r\n".encode()
    answer, (asked,) = ask([name], request)
    assert answer.startswith(b"HTTP/1.1 403")
    assert f'"{address}"' in asked["cure"]
    assert site.requests == []
    assert ask([name, address], request)[0].endswith(b"served /")


def test_a_refused_name_is_not_even_looked_up(ask):
    answer, _ = ask(["registries"], b"CONNECT secret.app.test:443 HTTP/1.1\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 403")
    assert ask.looked_up == []


def test_a_request_passes_whole_but_cannot_name_another_site(ask, site):
    host, body = f"localhost:{site.server_port}", bytes(range(256)) * 200
    head = f"POST http://{host}?q HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n"
    answer, _ = ask([host], f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    assert answer.endswith(body)
    headers = {"Host": host, "Connection": "close", "Content-Length": str(len(body))}
    assert site.requests == [("/?q", headers)]


@pytest.mark.parametrize(
    "line",
    [
        *(b"", b"\xff\x00", b"GET / HTTP/1.1", b"GET ftp://app.test/ HTTP/1.1"),
        *(b"GET http://app.test@other.test/ HTTP/1.1", b"CONNECT *.app.test:443 HTTP/1.1"),
        *(b"CONNECT app.test:99999 HTTP/1.1", b"CONNECT [::g]:443 HTTP/1.1"),
    ],
)
def test_a_malformed_request_goes_nowhere(ask, line):
    answer, asked = ask(["app.test", "*.app.test"], line + b"\r\n\r\n")
    assert (answer[:12], asked, ask.looked_up) == (b"HTTP/1.1 400", [], [])


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("App.Test", "app.test", 443, True),
        ("app.test", "app.test", 22, False),
        ("app.test", "sub.app.test", 443, False),
        ("app.test:8443", "app.test", 8443, True),
        ("app.test:8443", "app.test", 443, False),
        ("*.app.test", "a.b.app.test", 80, True),
        ("*.app.test", "app.test", 80, False),
        ("*.app.test", "myapp.test", 80, False),
        ("[0::1]:81", "::1", 81, True),
        ("registries", "pypi.org", 443, True),
        ("registries", "registries", 443, False),
    ],
)
def test_what_an_entry_allows(entry, host, port, allowed):
    assert Hosts([entry]).allows(host, port) == allowed


def test_only_public_addresses_come_with_a_name():
    private = ("127.0.0.2", "0.0.0.0", "10.1.2.3", "100.64.0.1", "224.0.0.1", "::1", "fe80::1")
    disguised = ("::ffff:10.1.2.3", "64:ff9b::a01:203", "2002:a01:203::")
    public = ("11.1.2.3", "64:ff9b::b01:203")
    judge = Hosts(["app.test"]).allows_address
    usable = [each for each in (*private, *disguised, *public) if judge("app.test", each, 443)]
    assert usable == list(public)
