"""A host's link to the server, and the retries that carry its messages through any outage.

The link sends operations over HTTP, or calls a server in the same process. Either way an operation
gets a reply, is refused, or raises Unreachable. After Unreachable, or when the caller is cancelled,
the server may or may not have carried it out, so every operation of a host is safe to repeat.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import anyio
import structlog

from cruxd.contract.outcome import Outcome
from cruxd.host.runs.folder import Pids, RunFolder, Spec
from cruxd.protocol import wire
from cruxd.protocol.base import Operation, Replying
from cruxd.protocol.hosts.polling import Deliver, Started
from cruxd.system import paths
from cruxd.system.errors import Refusal, Unreachable

log = structlog.get_logger()


R = TypeVar("R")
Send = Callable[[Any], Awaitable[Any]]  # takes an operation, and returns its reply


class Link:
    def __init__(self, send: Send) -> None:
        self._send = send

    async def call(self, op: Replying[R]) -> R:
        reply: R = await self._send(op)
        return reply

    async def insist(self, op: Replying[R], **about: object) -> R:
        """Tries until the server answers. A refusal is an answer, and is raised."""
        attempt = 0
        while True:
            try:
                return await self.call(op)
            except Unreachable as trouble:
                if (attempt := attempt + 1) == 4:
                    log.warning("server_unreachable", error=str(trouble), **about)
                await anyio.sleep(min(0.025 * 2 ** min(attempt, 9), 3))

    async def tell_started(self, spec: Spec, pids: Pids) -> None:
        assert spec.session_id and spec.workdir
        started = Started(
            run=spec.run,
            pid=pids.worker.pid,
            session_id=spec.session_id,
            workdir=spec.workdir,
            branch=spec.branch,
            base=spec.base,
        )
        with suppress(Refusal):  # the outcome will meet the same refusal, and log it
            await self.insist(started, item=spec.item, run=spec.run)

    async def deliver(self, folder: RunFolder, outcome: Outcome) -> None:
        await self.insist(
            Deliver(run=folder.run, outcome=outcome), item=outcome.item, run=folder.run
        )
        with suppress(FileNotFoundError):  # a repeated delivery finds the folder moved already
            await anyio.to_thread.run_sync(folder.mark_delivered)


def direct(perform: Send) -> Link:
    """A link to a server in this process.

    Cancelling a call is the same as hanging up on a request: the server runs each transaction in
    a task of its own, which commits or rolls back whole.
    """

    async def send(op: Operation) -> Any:
        try:
            return await perform(op)
        except (Refusal, Unreachable):
            raise
        except Exception as fault:  # a fault in a handler must not bring the host down
            log.exception("request_failed", route=str(op.route))
            raise Unreachable("The server met a fault, which is in its log.") from fault

    return Link(send)


async def send_over_http(session: aiohttp.ClientSession, url: str, op: Operation) -> Any:
    """Sends an operation that carries a body, as all of a host's do."""
    try:
        async with session.request(
            op.route.method,
            url + op.route.path(dict(op)),
            data=op.model_dump_json(exclude_defaults=True).encode(),
            timeout=aiohttp.ClientTimeout(total=getattr(op, "wait", 0) + 20),
            allow_redirects=False,
        ) as response:
            version = response.headers.get(wire.VERSION_HEADER)
            return wire.read_reply(response.status, version, await response.read())
    except (aiohttp.ClientError, OSError) as error:
        cause = str(error) or "no answer"
        raise Unreachable(f"The server cannot be reached: {cause}") from None


@asynccontextmanager
async def over_http(state: Path) -> AsyncIterator[Link]:
    """A link to the server that CRUX_API_URL names, or else to the one on this machine's socket."""
    url = wire.remote_url()
    connector = (
        aiohttp.TCPConnector(limit=0)
        if url
        else aiohttp.UnixConnector(paths.socket_address(state), limit=0)
    )
    async with aiohttp.ClientSession(
        connector=connector, headers=wire.headers(), cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Link(partial(send_over_http, session, url or "http://cruxd"))
