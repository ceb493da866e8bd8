"""A host's link to the server, and the retries that carry its messages through any outage.

The link sends operations over HTTP, or calls a server in the same process. Either way an operation
gets a reply, is refused, or raises Unreachable. After Unreachable, or when the caller is cancelled,
the server may or may not have carried it out, so every operation of a host is safe to repeat.
"""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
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
from cruxd.protocol.hosts.polling import Deliver, Reply, Started
from cruxd.system import paths
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.text import legible

log = structlog.get_logger()


_FOR_GOOD = ("invalid", "too_large")  # Sending the same again would meet the same refusal.
_OF_THE_HOST = ("unauthenticated", "forbidden", "version_mismatch")  # These are no answer's fault.
_TRIES = 8  # of an answer that is refused for another reason, which takes about two minutes

R = TypeVar("R")
Send = Callable[[Any], Awaitable[Any]]  # takes an operation, and returns its reply


class Link:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._refused: Counter[str] = Counter()  # by errand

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
        assert spec.workdir
        started = Started(
            run=spec.run,
            pid=pids.worker.pid,
            session_id=spec.session_id,
            workdir=legible(spec.workdir),
            branch=spec.branch,
            base=spec.base,
        )
        with suppress(Refusal):  # the outcome will meet the same refusal, and log it
            await self.insist(started, item=spec.item, run=spec.run)

    async def answer(self, reply: Reply) -> None:
        """Delivers an errand's answer or, if the server can never take it, word of that."""
        try:
            await self.insist(reply)
        except Refusal as refusal:
            if refusal.code not in _OF_THE_HOST:
                self._refused[reply.errand] += _TRIES if refusal.code in _FOR_GOOD else 1
            if self._refused[reply.errand] < _TRIES:
                raise
            log.error("answer_refused", errand=reply.errand, error=str(refusal))
            said = str(reply.refusal or reply.answer)[:2000]
            cause = f"Its host carried it out, but the server refused the answer: {refusal}\n{said}"
            await self.insist(Reply(errand=reply.errand, refusal=legible(cause)))
        del self._refused[reply.errand]

    async def deliver(self, folder: RunFolder, outcome: Outcome) -> None:
        about = {"item": outcome.item, "run": folder.run}
        try:
            await self.insist(Deliver(run=folder.run, outcome=outcome), **about)
        except Refusal as refusal:
            if refusal.code not in _FOR_GOOD:
                raise
            await self.insist(Deliver(run=folder.run, outcome=_plainest(outcome, refusal)), **about)
        with suppress(FileNotFoundError):  # a repeated delivery finds the folder moved already
            await anyio.to_thread.run_sync(folder.mark_delivered)


def _plainest(outcome: Outcome, refusal: Refusal) -> Outcome:
    """An outcome that any version takes, with the run's own ending and words."""
    kept = {"run", "ending", "report", "partial", "session_id", "cost_usd", "total_cost_usd"}
    plain = Outcome(**outcome.model_dump(include=kept | {"cancel", "exit_code", "seconds", "cli"}))
    if outcome.ending != "died":
        return plain
    error = f"Its cause was {outcome.cause}. The server refused the rest of its record: {refusal}"
    return plain.model_copy(update={"cause": "error", "error": error})


# The link of the host whose errand is being carried out, for a job that reports its progress.
CURRENT: ContextVar[Link] = ContextVar("link")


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


async def send_over_http(
    session: aiohttp.ClientSession, url: str, op: Operation, pose_as: str | None = None
) -> Any:
    """Sends an operation that carries a body, as all of a host's do."""
    try:
        async with session.request(
            op.route.method,
            url + op.route.path(dict(op)),
            data=op.model_dump_json(exclude_defaults=True).encode(),
            timeout=aiohttp.ClientTimeout(total=getattr(op, "wait", 0) + 20),
            headers={wire.VERSION_HEADER: pose_as} if pose_as else None,
            allow_redirects=False,
        ) as response:
            version = response.headers.get(wire.VERSION_HEADER)
            theirs = None if pose_as else wire.version_to_adopt(op.route, response.status, version)
            if theirs:
                return await send_over_http(session, url, op, theirs)
            return op.route.read(wire.read_reply(response.status, version, await response.read()))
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
