"""What both HTTP clients share: where the server is, the headers, and what a reply means."""

import json
import os
from collections.abc import Mapping
from typing import Any

from cruxd import __version__
from cruxd.system.errors import Refusal, Unreachable

VERSION_HEADER = "Crux-Version"
TEXT_LIMIT = 1 << 20  # bytes in a brief or a post


def remote_url(environment: Mapping[str, str] = os.environ) -> str | None:
    url = environment.get("CRUX_API_URL", "").strip().rstrip("/")
    if url and not url.startswith(("http://", "https://")):
        raise Refusal("CRUX_API_URL must start with http:// or https://.")
    return url or None


def headers() -> dict[str, str]:
    """Inside a run, its own token is the only one."""
    token = os.environ.get("CRUX_RUN_TOKEN") or (remote_url() and os.environ.get("CRUX_API_TOKEN"))
    sent = {VERSION_HEADER: __version__, "Content-Type": "application/json"}
    if token:
        if not (token.isascii() and token.strip().isprintable()):
            raise Refusal("CRUX_API_TOKEN is not a token. `cruxd account token` makes one.")
        sent["Authorization"] = f"Bearer {token.strip()}"
    return sent


def read_reply(status: int, version: str | None, body: bytes) -> Any:
    if status >= 500 or status in (408, 429):
        cause = json.loads(body)["error"] if version else f"HTTP {status}"
        raise Unreachable(f"The server could not answer: {cause}")
    if not version:
        raise Refusal(
            f"{remote_url()} is not a cruxd server (cruxd does not speak to the hosted Crux "
            "service).\nPoint CRUX_API_URL at `cruxd server`, or unset it.",
            400,
        )
    reply = json.loads(body)
    if status >= 400:
        raise Refusal(reply["error"], status)
    return reply
