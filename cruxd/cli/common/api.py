"""The command line's HTTP client.

Importing `http.client` takes a quarter of a short command's time. So it is used only for a server
that may be behind TLS or a proxy, and the daemon's own socket gets the few lines that it needs.
"""

import json
import os
import socket
import time
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import urlencode, urlsplit

from cruxd.protocol import wire
from cruxd.system import paths
from cruxd.system.errors import Refusal, Unreachable

_PATIENCE = 3  # seconds of retrying, which the idempotency key makes harmless
_RESTART = 45  # seconds for which a worker's post waits for a server that is being upgraded


R = TypeVar("R")


class _Request(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes | None
    timeout: float


class _Response(NamedTuple):
    status: int
    version: str | None
    body: bytes


def ask(route: wire.Route[R], /, **fields: object) -> R:
    """Carries out one operation. A field that is None is left out, and so gets its default."""
    given = {name: value for name, value in fields.items() if value is not None}
    path, body = route.path(given), None
    if route.method == "GET":
        path += f"?{urlencode(given, errors='replace')}"
    else:
        body = json.dumps(given).encode()
    return route.read(_call(route, path, body, cast(float, given.get("wait", 0))))


def errand(wait: float = 30) -> dict[str, object]:
    """The fields that make every repeat of a request wait for the same answer from a host."""
    return {"errand": os.urandom(6).hex(), "wait": wait}


def _call(route: wire.Route[Any], path: str, body: bytes | None, wait: float) -> Any:
    headers = wire.headers() | {"Idempotency-Key": os.urandom(16).hex()}
    url, request = wire.remote_url(), _Request(route.method, path, headers, body, wait + 30)
    deadline = None
    in_run = route.timeless and "CRUX_RUN_TOKEN" in os.environ
    while True:
        try:
            return _once(url, route, request)
        except Unreachable:
            deadline = deadline or time.monotonic() + (_RESTART if in_run else _PATIENCE)
            if time.monotonic() > deadline:
                raise
        if url or wire.sandbox_socket() or not _start_daemon():
            time.sleep(0.1)
        else:
            deadline += _PATIENCE / 3


def _start_daemon() -> bool:
    from cruxd.cli.common.ondemand import ensure_daemon

    return ensure_daemon()


def _once(url: str | None, route: wire.Route[Any], request: _Request) -> Any:
    try:
        response = _from_afar(url, request) if url or wire.sandbox_socket() else _direct(request)
    except OSError as error:
        where = f"server at {url}" if url else "daemon"
        fix = "Check CRUX_API_URL, and that `cruxd server` runs" if url else "See `cruxd doctor`"
        raise Unreachable(f"The {where} cannot be reached: {error}.\n{fix}.") from None
    theirs = wire.version_to_adopt(route, response.status, response.version)
    if theirs and theirs != request.headers[wire.VERSION_HEADER]:
        headers = request.headers | {wire.VERSION_HEADER: theirs}
        return _once(url, route, request._replace(headers=headers))
    return wire.read_reply(*response)


def _direct(request: _Request) -> _Response:
    """Asks the daemon of this machine, which always states the length of its reply."""
    body = request.body or b""
    sent = {"Host": "cruxd", **request.headers, "Content-Length": len(body)}
    head = [f"{request.method} {request.path} HTTP/1.0", *(f"{k}: {v}" for k, v in sent.items())]
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reply:
        connection.settimeout(request.timeout)
        connection.connect(paths.socket_address(paths.state_dir()))
        connection.sendall("\r\n".join([*head, "", ""]).encode() + body)
        lines = list(iter(lambda: reply.readline().decode("latin-1").strip(), ""))
        fields = dict(line.partition(": ")[::2] for line in lines[1:])
        length = int(fields.get("Content-Length") or 0)
        if not length or len(data := reply.read(length)) < length:
            raise ConnectionError("it hung up before it had answered")
    return _Response(int(lines[0].split()[1]), fields.get(wire.VERSION_HEADER), data)


def _from_afar(url: str | None, request: _Request) -> _Response:
    """Asks the server at `url`, or else whichever one is behind the sandbox's socket."""
    import http.client

    try:
        parts = urlsplit(url or "http://cruxd")
        kind = (
            http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        )
        connection = kind(parts.netloc, timeout=request.timeout)
    except (ValueError, http.client.InvalidURL) as error:
        raise Refusal(f"CRUX_API_URL is not a usable address: {error}.") from None
    try:
        if not url and (door := wire.sandbox_socket()):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(request.timeout)
            connection.sock.connect(door)
        connection.request(request.method, parts.path + request.path, request.body, request.headers)
        response = connection.getresponse()
        return _Response(response.status, response.getheader(wire.VERSION_HEADER), response.read())
    except http.client.HTTPException as error:
        raise ConnectionError(str(error)) from None
    finally:
        connection.close()
