import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from shepherd_ls.runtime.jail.network.proxy import Proxy


@pytest.fixture
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, dict(self.headers)))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body or f"served {self.path}".encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def ask(monkeypatch):
    """Send raw bytes to a proxy, in a world where every name leads to this machine."""
    real, looked_up = socket.getaddrinfo, []

    def resolve(host, *rest, **options):
        looked_up.append(host)
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)

    def ask(hosts, request):
        proxy, listener = Proxy(hosts), socket.create_server(("127.0.0.1", 0))
        with socket.socket() as client:
            client.connect(listener.getsockname())
            proxy.serve(listener)
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
            answer = client.makefile("rb").read()
        proxy.close()
        return answer, proxy.take_connections()

    ask.looked_up = looked_up
    return ask
