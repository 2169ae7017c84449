import socket

import pytest

from shepherd_ls.runtime.jail.network.proxy import Proxy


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
