"""A host's way to the server, and the outbox that keeps trying it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import aiohttp
import anyio
import structlog

from cruxd.contract.outcome import Outcome
from cruxd.host.runs.folder import Pids, RunFolder, Spec
from cruxd.protocol import wire
from cruxd.protocol.base import Operation
from cruxd.protocol.hosts.polling import Deliver, Started
from cruxd.system import paths
from cruxd.system.errors import Refusal, Unreachable

log = structlog.get_logger()


class Client:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session = session
        self._url = url

    async def call(self, op: Operation) -> Any:
        """For operations that carry a body, which is all that a host needs."""
        method, path = op.route.method, op.route.path(dict(op))
        try:
            async with self._session.request(
                method,
                self._url + path,
                data=op.model_dump_json(exclude_defaults=True).encode(),
                timeout=aiohttp.ClientTimeout(total=getattr(op, "wait", 0) + 20),
                allow_redirects=False,
            ) as response:
                version = response.headers.get(wire.VERSION_HEADER)
                return wire.read_reply(response.status, version, await response.read())
        except (aiohttp.ClientError, OSError) as error:
            cause = str(error) or "no answer"
            raise Unreachable(f"The server cannot be reached: {cause}") from None

    async def insist(self, op: Operation, **about: object) -> Any:
        """Until the server answers. A refusal is an answer, and is raised."""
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
        with suppress(FileNotFoundError):  # it was a repeat, from runs/delivered
            await anyio.to_thread.run_sync(folder.mark_delivered)


@asynccontextmanager
async def connected(state: Path) -> AsyncIterator[Client]:
    url = wire.remote_url()
    connector = (
        aiohttp.TCPConnector(limit=0)
        if url
        else aiohttp.UnixConnector(paths.socket_address(state), limit=0)
    )
    async with aiohttp.ClientSession(
        connector=connector, headers=wire.headers(), cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Client(session, url or "http://cruxd")
