"""Calls `push.heartbeat` each minute, so that a service elsewhere notices if this machine stops."""

from collections.abc import Callable

import aiohttp
import anyio
import structlog

from cruxd.config import Config

log = structlog.get_logger()

INTERVAL = 60
_PATIENCE = 20


async def keep_beating(config: Callable[[], Config], is_ruined: Callable[[], bool]) -> None:
    """A server with a ruined database can send no notification, so it lets the switch go off."""
    while True:
        due = anyio.current_time() + INTERVAL
        if url := config().push.heartbeat:
            cause = "the database is unusable" if is_ruined() else await _failure_of(url)
            if cause:
                log.warning("heartbeat_failed", cause=cause)
        await anyio.sleep_until(due)


async def _failure_of(url: str) -> str | None:
    """Why the call failed, if it did. The URL is a secret, so an error's text is left out."""
    timeout = aiohttp.ClientTimeout(total=_PATIENCE)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=True) as session,
            session.get(url) as response,
        ):
            return None if response.ok else f"HTTP {response.status}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return type(error).__name__
