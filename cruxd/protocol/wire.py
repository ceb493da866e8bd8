"""What both HTTP clients share: where the server is, the headers, and what a reply means."""

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from cruxd import __version__
from cruxd.system.errors import Refusal, Unreachable

VERSION_HEADER = "Crux-Version"
TEXT_LIMIT = 1 << 20  # bytes in a brief or a post

R_co = TypeVar("R_co", covariant=True)


class Route(Generic[R_co]):
    """An operation's method and path. The type parameter is the shape of its reply.

    Routes are kept apart from the operations' models, so that the command line can use them
    without the time that it takes to import pydantic.

    Client and server must be of one version, except on a `timeless` route. Those carry what an
    upgrade must not lose, from work that was under way. Their requests may only ever gain
    optional fields, and their callers may rely on no key that the reply lacked in 0.1.0.
    """

    def __init__(
        self, line: str, *, timeless: bool = False, read: Callable[[Any], R_co] = lambda data: data
    ) -> None:
        """`read` makes the reply from its JSON. Only a reply that is a model needs one."""
        self.timeless, self.read = timeless, read
        self.method, self.template = line.split()

    def __str__(self) -> str:
        return f"{self.method} {self.template}"

    def path(self, fields: Mapping[str, object]) -> str:
        """Fills in the fields in braces. Whatever a value holds, it stays one segment."""

        def segment(name: re.Match[str]) -> str:
            return quote(str(fields[name[1]]), safe="", errors="replace") or "%20"

        return re.sub(r"\{(\w+)\}", segment, self.template)


def remote_url(environment: Mapping[str, str] = os.environ) -> str | None:
    url = environment.get("CRUX_API_URL", "").strip().rstrip("/")
    if url and not url.startswith(("http://", "https://")):
        raise Refusal("CRUX_API_URL must start with http:// or https://.")
    return url or None


def sandbox_socket() -> str | None:
    """Inside a sandbox, the socket that leads to the server, wherever that is."""
    return os.environ.get("CRUX_SOCKET")


def headers() -> dict[str, str]:
    """Inside a run, its own token is the only one."""
    token = os.environ.get("CRUX_RUN_TOKEN") or (remote_url() and os.environ.get("CRUX_API_TOKEN"))
    sent = {VERSION_HEADER: __version__, "Content-Type": "application/json"}
    if token:
        if not (token.isascii() and token.strip().isprintable()):
            raise Refusal("CRUX_API_TOKEN is not a token. `cruxd account token` makes one.")
        sent["Authorization"] = f"Bearer {token.strip()}"
    return sent


def version_to_adopt(route: Route[Any], status: int, version: str | None) -> str | None:
    """The version under which to ask again, as 0.1.0 refuses any but its own on every route."""
    return version if route.timeless and status == 409 and version != __version__ else None


def read_reply(status: int, version: str | None, body: bytes) -> Any:
    if status >= 500 or status in (408, 429):
        cause = json.loads(body)["error"] if version else f"HTTP {status}"
        raise Unreachable(f"The server could not answer: {cause}")
    if not version:
        raise Refusal(
            f"{remote_url()} is not a cruxd server (cruxd does not speak to the hosted Crux "
            "service).\nPoint CRUX_API_URL at `cruxd server`, or unset it.",
            "invalid",
        )
    reply = json.loads(body)
    if status >= 400:
        raise Refusal(reply["error"], reply.get("code", "conflict"))
    return reply
