"""The proxy, against servers on loopback. Names are resolved by a table, and never by DNS."""

import socket
import threading

import pytest

from cruxd.host.sandbox.confining import hosts_in
from cruxd.system.sandbox.warden import proxy


@pytest.fixture
def ask(tmp_path, monkeypatch):
    """Sends bytes to a proxy with these rules, and returns all that it answers."""
    resolve, looked_up = socket.getaddrinfo, []

    def from_table(host, *args, **options):
        looked_up.append(host := host.decode() if isinstance(host, bytes) else host)
        if host not in ("127.0.0.1", "rebound.test", "api.test"):
            raise socket.gaierror("unknown")
        return resolve("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", from_table)

    def ask(request, hosts=(), trusted=(), env=None):
        orders = {"hosts": hosts, "trusted": trusted, "unneeded": ["*.noise.test"]}
        made = proxy.Proxy(orders | {"record": ask.record}, env or {}, None)
        client, theirs = socket.socketpair()

        def serve():
            with theirs:
                made.serve(theirs)
                theirs.shutdown(socket.SHUT_WR)
                while theirs.recv(1000):
                    pass

        threading.Thread(target=serve, daemon=True).start()
        with client:
            client.settimeout(20)
            client.sendall(request.replace("\n", "\r\n").encode())
            return client.makefile("rb").read().decode()

    ask.record, ask.looked_up = tmp_path / "hosts", looked_up
    return ask


def test_a_name_that_is_not_allowed_is_recorded_and_never_looked_up(ask):
    for host in ("data.leak.test:443", "data.leak.test:443", "a.noise.test:443", "b.test:22"):
        assert " 403 " in ask(f"CONNECT {host} HTTP/1.1\n\n", hosts=["pypi.test"])
    assert hosts_in(ask.record, "blocked") == ("data.leak.test", "b.test:22")
    assert not ask.looked_up


@pytest.mark.parametrize("rule", ["rebound.test", "*.test", "*"])
def test_an_allowed_name_that_resolves_to_loopback_is_blocked(ask, serve, rule):
    server = serve()
    assert " 403 " in ask(f"GET http://rebound.test:{server.server_port}/ HTTP/1.1\n\n", [rule])
    assert not server.seen


def test_the_agents_own_api_may_be_anywhere_and_gets_one_request_for_its_own_host(ask, serve):
    server = serve()
    api = f"api.test:{server.server_port}"
    first = f"POST http://{api}/v1?a HTTP/1.1\nHost: other.test\nContent-Length: 4\n\nbody"
    said = ask(f"{first}GET http://other.test/ HTTP/1.1\n\n", trusted=[api])
    assert said.endswith("hello") and "Connection: close" in said
    [(_, path, headers, body)] = server.seen
    assert (path, headers.get_all("Host"), body) == ("/v1?a", [api], b"body")


def test_an_upstream_proxy_carries_what_is_allowed_with_its_credentials(ask, serve):
    upstream = serve()
    url = f"http://ann:p%40ss@127.0.0.1:{upstream.server_port}"
    rules = {"hosts": ["pypi.test"], "env": {"HTTPS_PROXY": url, "http_proxy": url}}
    inner = "GET /inner HTTP/1.1\nConnection: close\n\n"
    assert ask(f"CONNECT pypi.test:443 HTTP/1.1\n\n{inner}", **rules).endswith("hello")
    assert ask("GET http://pypi.test/simple HTTP/1.1\n\n", **rules).endswith("hello")
    assert " 403 " in ask("GET http://other.test/ HTTP/1.1\n\n", **rules)
    rules["env"]["NO_PROXY"] = "x.test, .pypi.test"
    assert " 502 " in ask("GET http://pypi.test/ HTTP/1.1\n\n", **rules)
    assert [(path, headers["Proxy-Authorization"]) for _, path, headers, _ in upstream.seen] == [
        ("pypi.test:443", "Basic YW5uOnBAc3M="),
        ("/inner", None),
        ("http://pypi.test/simple", "Basic YW5uOnBAc3M="),
    ]
