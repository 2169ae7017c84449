"""A company's proxy, played by a loopback server that sends every host to one test site."""

import asyncio
import base64
import re
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest

from shepherd_ls.runtime.jail.network.connections import join

TOKEN = base64.b64encode(b"dev:p@ss word").decode()
LOGIN = "dev:p%40ss%20word@"


@pytest.fixture
def company(site):
    class Handler(socketserver.StreamRequestHandler):
        rbufsize = 0

        def handle(self):
            first = self.rfile.read(1)
            if first == b"\x16":  # A TLS greeting.
                return
            if self.socks() if first == b"\5" else self.http(first):
                with socket.create_connection(site.server_address) as link:
                    join(self.request, link)

        def socks(self):
            self.rfile.read(self.rfile.read(1)[0])
            self.wfile.write(b"\5\2")
            self.rfile.read(1)
            login = [self.rfile.read(self.rfile.read(1)[0]) for _ in range(2)]
            self.wfile.write(b"\1\0" if login == [b"dev", b"p@ss word"] else b"\1\1")
            if self.rfile.read(4):
                server.heard.append(self.rfile.read(self.rfile.read(1)[0] + 2)[:-2].decode())
                self.wfile.write(b"\5\0\0\1" + bytes(6))
                return True
            return False

        def http(self, first):
            head = (first + b"".join(iter(self.rfile.readline, b"\r\n"))).decode()
            server.heard.append(head.partition(" HTTP")[0])
            if f"Proxy-Authorization: Basic {TOKEN}\r\n" not in head:
                self.wfile.write(b"HTTP/1.1 407 Who are you\r\n\r\n")
            elif head.startswith("CONNECT"):
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                return True
            elif "/broken" in head:
                self.wfile.write(f"HTTP/1.1 503 No\r\nX-Squid-Error: DNS\r\n\r\n{head}".encode())
            else:
                size = int((re.findall(r"Content-Length: (\d+)", head) or [0])[0])
                body = self.request.recv(size, socket.MSG_WAITALL) if size else b""
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nforwarded" + body)
                self.request.shutdown(socket.SHUT_WR)
                server.extra = self.rfile.read()
                server.done.set()
            return False

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.done, server.daemon_threads = [], threading.Event(), True
        server.at = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


TUNNEL = b"CONNECT app.test:443 HTTP/1.1\r\n\r\nGET /a HTTP/1.0\r\n\r\n"


def test_allowed_hosts_go_through_it_and_its_password_stays_out(
    backend, ws, company, configure, monkeypatch
):
    for name in ("http_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://{LOGIN}{company.at}")
    configure(network=["app.test"])
    line = "curl -sp http://app.test/a; curl -s http://app.test/b http://other.test/; env"
    output = ws.exec(["sh", "-c", line]).result
    assert output.startswith("served /aforwardedother.test:80 is not an allowed host")
    assert company.heard == ["CONNECT app.test:80", "GET http://app.test/b"]
    assert "p%40ss" not in output and company.at not in output


@pytest.fixture
def secured(company, tmp_path):
    """The same proxy behind TLS: its address, and the file of its certificate."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=proxy"
    words += f" -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    subprocess.run(words.split(), check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    async def copy(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def carry(reader, writer):
        answers, requests = await asyncio.open_connection(*company.server_address)
        await asyncio.gather(copy(reader, requests), copy(answers, writer))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(carry, "127.0.0.1", 0, ssl=context))
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", certificate
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.close()


def test_a_proxy_behind_tls_is_used_once_its_certificate_is_trusted(
    ws, company, secured, configure, monkeypatch
):
    address, certificate = secured
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"https://{LOGIN}{address}")
    configure(network=["app.test"])
    refusal = ws.exec(["curl", "-s", "http://app.test/a"]).result
    assert "certificate that is not trusted" in refusal and "SSL_CERT_FILE" in refusal
    assert company.heard == []
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    echo = "seq 90000 >/tmp/a; curl -s -H Expect: --data-binary @/tmp/a http://app.test/b | tail -1"
    assert ws.exec(["sh", "-c", f"curl -sp http://app.test/a; {echo}"]).result == "served /a90000\n"
    assert company.heard == ["CONNECT app.test:80", "POST http://app.test/b"]


def test_a_socks_proxy_works_too(ask, company, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5://{LOGIN}{company.at}")
    assert ask(["app.test"], TUNNEL)[0].endswith(b"served /a")
    assert company.heard == ["app.test"] and "app.test" not in ask.looked_up


def test_only_one_request_reaches_it_on_a_connection(ask, company, monkeypatch):
    monkeypatch.setenv("http_proxy", LOGIN + company.at)
    first = b"POST http://app.test/ HTTP/1.1\r\nContent-Length: 5\r\n\r\n body"
    answer, _ = ask(["app.test"], first + b"GET http://other.test/ HTTP/1.1\r\n\r\n")
    assert answer.endswith(b"forwarded body")
    assert company.done.wait(30) and company.extra == b""


@pytest.mark.parametrize("head", ["TRACE {} HTTP/1.1", "GET {} HTTP/1.1\r\nTransfer-Encoding: x"])
def test_a_request_that_is_unsafe_to_forward_takes_a_tunnel(ask, company, monkeypatch, head):
    monkeypatch.setenv("http_proxy", LOGIN + company.at)
    ask(["app.test"], head.format("http://app.test/").encode() + b"\r\n\r\n")
    assert company.heard == ["CONNECT app.test:80"]


def test_its_error_page_does_not_bring_the_password_in(ask, company, monkeypatch):
    monkeypatch.setenv("http_proxy", LOGIN + company.at)
    answer, _ = ask(["app.test"], b"GET http://app.test/broken HTTP/1.1\r\n\r\n")
    assert b"answered 503" in answer and TOKEN.encode() not in answer


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        *((each, "a.app.test", True) for each in ("*", "x, APP.test", ".app.test", "*.app.test")),
        ("a.app.test:{port}", "a.app.test", True),
        ("a.app.test:1", "a.app.test", False),
        ("pp.test,", "a.app.test", False),
        ("", "localhost", True),
    ],
)
def test_no_proxy_is_honoured(ask, company, site, monkeypatch, no_proxy, host, direct):
    port = site.server_port
    monkeypatch.setenv("https_proxy", LOGIN + company.at)
    monkeypatch.setenv("NO_PROXY", no_proxy.format(port=port))
    request = TUNNEL.replace(b"app.test:443", f"{host}:{port}".encode())
    assert ask([f"{host}:{port}", f"127.0.0.1:{port}"], request)[0].endswith(b"served /a")
    assert bool(company.heard) != direct


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://{}", "needs a login"),
        ("http://dev:secret@{}", "refused the login"),
        ("socks5h://dev:secret@{}", "refused the login"),
        ("https://dev:secret@{}", "does not answer in TLS"),
        ("socks4://dev:secret@{}", "is not an http://, https:// or socks5:// URL"),
        ("http://dev:secret@{}x", "is not an http://, https:// or socks5:// URL"),
    ],
)
def test_a_proxy_that_cannot_be_used_is_named_and_not_bypassed(
    ask, company, monkeypatch, url, words
):
    monkeypatch.setenv("https_proxy", url.format(company.at))
    answer = ask(["app.test"], TUNNEL)[0].decode()
    assert answer.startswith("HTTP/1.1 502") and "https_proxy" in answer and words in answer
    assert "secret" not in answer and "app.test" not in ask.looked_up
