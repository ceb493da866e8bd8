"""A sandbox's HTTP proxy, which connects only where the rules allow."""

import binascii
import re
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from ipaddress import ip_address

from cruxd.system.sandbox import destinations
from cruxd.system.sandbox.destinations import Destination, Reach
from cruxd.system.sandbox.warden import messages
from cruxd.system.sandbox.warden.login import SharedLogin
from cruxd.system.sandbox.warden.orders import Orders

_CONNECT_PATIENCE = 15
_MOST_RECORDED = 100
_TEXT = {"Content-Type": "text/plain"}


class Blocked(OSError):
    """The rules do not allow the destination."""


class Proxy:
    def __init__(self, orders: Orders, env: Mapping[str, str], login: SharedLogin | None) -> None:
        """`env` names the upstream proxy, if the machine has one."""
        self._rules = list(map(destinations.parse, orders["hosts"]))
        self._trusted = list(map(destinations.parse, orders["trusted"]))
        self._unneeded = list(map(destinations.parse, orders["unneeded"]))
        self._record = orders["record"]
        self._recorded: dict[str, set[str]] = {"reached": set(), "blocked": set()}
        self._env = env
        self._login = login

    def forward(self, local: Destination, client: socket.socket) -> None:
        """Passes a connection on the sandbox's loopback on to the same port of the machine's."""
        rules = [rule for rule in (*self._trusted, *self._rules) if rule.port == local.port]
        named = Destination("localhost", local.port)
        others = [rule for rule in rules if rule.is_loopback]
        wanted = local if local in rules else named if named in rules else others[0]
        with connect(wanted, None) as server:
            self._note("reached", wanted)
            messages.tunnel(client, server)

    def serve(self, client: socket.socket) -> None:
        request = messages.read_head(client)
        tunnelled = request.first[0] == "CONNECT"
        authority, path = _split(request.first[1], tunnelled=tunnelled)
        try:
            host, port = destinations.parse(authority)
        except ValueError:
            return messages.answer(client, "400 Bad Request", "This is a proxy.\n", _TEXT)
        wanted = Destination(host, port or (443 if tunnelled else 80))
        with ExitStack() as stack:
            try:
                server, credentials = self._open(wanted, stack, tunnelled=tunnelled)
            except Blocked:
                self._note("blocked", wanted)
                text = f"cruxd's sandbox blocked {wanted.as_rule()}. The owner can allow it.\n"
                return messages.answer(client, "403 Blocked by the sandbox", text, _TEXT)
            except OSError as error:
                return messages.answer(client, "502 Bad Gateway", f"{wanted}: {error}\n", _TEXT)
            self._note("reached", wanted)
            if tunnelled:
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                return messages.tunnel(client, server)
            target = path if credentials is None else f"http://{authority}{path}"
            own = {"Host": authority, **(credentials or {})}
            messages.pass_on(request, target, own, client, server)

    def _open(
        self, wanted: Destination, stack: ExitStack, *, tunnelled: bool
    ) -> tuple[socket.socket, dict[str, str] | None]:
        """The connection, and the headers for the upstream proxy if it is one to that."""
        trusted = destinations.reach(self._trusted, wanted)
        allowed: Reach | None = "any" if trusted else destinations.reach(self._rules, wanted)
        if not allowed or "*" in wanted.host:
            raise Blocked  # This comes before any lookup, as a name can itself carry data out.
        if self._login:
            self._login.before_connecting(wanted)
        upstream = self._upstream(wanted, "https" if tunnelled else "http")
        try:
            addresses = None if allowed == "any" else _admitted(wanted, allowed)
        except socket.gaierror:
            if not upstream:
                raise
            if not destinations.admits_unresolved(allowed, wanted.host):
                raise Blocked from None
        if not upstream:
            return stack.enter_context(connect(wanted, addresses)), None
        server, credentials = _connect_upstream(upstream)
        stack.enter_context(server)
        if tunnelled:
            headers = [("Host", str(wanted)), *credentials.items()]
            server.sendall(messages.head_bytes(f"CONNECT {wanted} HTTP/1.1", headers))
            if (status := messages.read_head(server).first[1]) != "200":
                raise OSError(f"the upstream proxy answered {status}")
        return server, credentials

    def _upstream(self, wanted: Destination, scheme: str) -> str | None:
        def setting(name: str) -> str:
            return self._env.get(f"{name}_proxy") or self._env.get(f"{name.upper()}_PROXY", "")

        if destinations.bypasses(setting("no"), wanted):
            return None
        return setting(scheme) or setting("all") or None

    def _note(self, event: str, wanted: Destination) -> None:
        rule, known = wanted.as_rule(), self._recorded[event]
        dull = "*" in rule or destinations.reach(self._unneeded, wanted)
        if self._record and not dull and rule not in known and len(known) < _MOST_RECORDED:
            known.add(rule)
            with suppress(OSError), open(self._record, "a") as file:  # The disk may be full.
                file.write(f"{event} {rule}\n")


def _split(target: str, *, tunnelled: bool) -> tuple[str, str]:
    """The authority and the path that a request names."""
    if tunnelled:
        return target, ""
    found = re.fullmatch(r"(?i)http://([^/?#]*)/?(.*)", target)
    return (found[1], f"/{found[2]}") if found else ("", "")


def _admitted(wanted: Destination, allowed: Reach) -> list[str]:
    """Resolves a name once. The addresses that are judged here are the ones connected to."""
    found = socket.getaddrinfo(wanted.host.encode(), wanted.port, type=socket.SOCK_STREAM)
    addresses = [
        address
        for address in dict.fromkeys(str(entry[4][0]) for entry in found)
        if destinations.admits(allowed, ip_address(address))
        and not (allowed == "public" and _is_this_machine(address))
    ]
    if not addresses:
        raise Blocked
    return addresses


def _is_this_machine(address: str) -> bool:
    """A server's own public address leads to its services from behind its firewall."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((address, 9))  # This only looks the route up, and sends nothing.
        return bool(probe.getsockname()[0] == address)
    return False


def connect(wanted: Destination, addresses: list[str] | None) -> socket.socket:
    """Connects to the first of the addresses that answers. With none given, any will do."""
    *others, last = addresses or [wanted.host]
    for address in others:
        with suppress(OSError):
            return connect(wanted, [address])
    server = socket.create_connection((last, wanted.port or 0), _CONNECT_PATIENCE)
    server.settimeout(None)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return server


def connect_to_url(url: str) -> socket.socket:
    """Connects to a server that the user configured, with TLS if its URL says so."""
    from urllib.parse import urlsplit

    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise OSError(f"only http:// and https:// addresses can be used, not {parts.scheme}://")
    secure = parts.scheme == "https"
    server = connect(Destination(parts.hostname, parts.port or (443 if secure else 80)), None)
    if not secure:
        return server
    import ssl  # This takes 4 MiB, which few sandboxes need.

    return ssl.create_default_context().wrap_socket(server, server_hostname=parts.hostname)


def _connect_upstream(url: str) -> tuple[socket.socket, dict[str, str]]:
    from urllib.parse import unquote_to_bytes, urlsplit

    url = url if "://" in url else f"http://{url}"
    user = unquote_to_bytes(urlsplit(url).netloc.rpartition("@")[0])
    encoded = binascii.b2a_base64(user, newline=False).decode()
    return connect_to_url(url), {"Proxy-Authorization": f"Basic {encoded}"} if user else {}
