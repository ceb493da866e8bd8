"""The command line's HTTP client. It is built on `http.client`, which is quick to import."""

import http.client
import json
import os
import socket
import time
from typing import Any, TypeVar, cast
from urllib.parse import urlencode, urlsplit

from cruxd.protocol import wire
from cruxd.system import paths
from cruxd.system.errors import Refusal, Unreachable

_PATIENCE = 3  # seconds of retrying, which the idempotency key makes harmless
_RESTART = 45  # seconds for which a worker's post waits for a server that is being upgraded


R = TypeVar("R")


def ask(route: wire.Route[R], /, **fields: object) -> R:
    """Carries out one operation. A field that is None is left out, and so gets its default."""
    given = {name: value for name, value in fields.items() if value is not None}
    path, body = route.path(given), None
    if route.method == "GET":
        path += f"?{urlencode(given, errors='replace')}"
    else:
        body = json.dumps(given).encode()
    reply: R = _call(route, path, body, cast(float, given.get("wait", 0)))
    return reply


def errand(wait: float = 30) -> dict[str, object]:
    """The fields that make every repeat of a request wait for the same answer from a host."""
    return {"errand": os.urandom(6).hex(), "wait": wait}


def _call(route: wire.Route[Any], path: str, body: bytes | None, wait: float) -> Any:
    headers = wire.headers() | {"Idempotency-Key": os.urandom(16).hex()}
    url = wire.remote_url()
    deadline = None
    in_run = route.timeless and "CRUX_RUN_TOKEN" in os.environ
    while True:
        try:
            return _once(url, route, path, body, headers, wait + 30)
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


def _once(
    url: str | None,
    route: wire.Route[Any],
    path: str,
    body: bytes | None,
    headers: dict[str, str],
    timeout: float,
) -> Any:
    try:
        parts = urlsplit(url or "http://cruxd")
        kind = (
            http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        )
        connection = kind(parts.netloc, timeout=timeout)
    except (ValueError, http.client.InvalidURL) as error:
        raise Refusal(f"CRUX_API_URL is not a usable address: {error}.") from None
    try:
        if not url:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeout)
            connection.sock.connect(
                wire.sandbox_socket() or paths.socket_address(paths.state_dir())
            )
        connection.request(route.method, parts.path + path, body, headers)
        response = connection.getresponse()
        data = response.read()
    except (OSError, http.client.HTTPException) as error:
        where = f"server at {url}" if url else "daemon"
        fix = "Check CRUX_API_URL, and that `cruxd server` runs" if url else "See `cruxd doctor`"
        raise Unreachable(f"The {where} cannot be reached: {error}.\n{fix}.") from None
    finally:
        connection.close()
    version = response.getheader(wire.VERSION_HEADER)
    theirs = wire.version_to_adopt(route, response.status, version)
    if theirs and theirs != headers[wire.VERSION_HEADER]:
        return _once(url, route, path, body, headers | {wire.VERSION_HEADER: theirs}, timeout)
    return wire.read_reply(response.status, version, data)
