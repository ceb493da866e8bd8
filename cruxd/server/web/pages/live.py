"""What keeps an open page current: a stream that says when to look again, and a worker's lines."""

from contextlib import suppress

import anyio
from aiohttp import web

from cruxd.protocol.runs.logs import Logs
from cruxd.server.changes import changes
from cruxd.server.store import Tx
from cruxd.server.web import sessions
from cruxd.server.web.pages.visit import Visit
from cruxd.system.errors import Refusal, Unreachable

# The stream speaks at least this often, in seconds: ages and presence change with no event, and
# proxies cut a stream that is silent.
_BEAT = 25
_SPACING = 0.25  # events come in bursts, which one look can serve


async def _watch(tx: Tx) -> None:
    for topic in ("events", "runs", "hosts", changes.TOPIC):
        tx.watch(topic)


async def news(visit: Visit) -> web.StreamResponse:
    """Sends empty events. On each, the browser fetches its whole page, so it can miss no change."""
    hub = visit.hub
    stream = web.StreamResponse(
        headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    )
    with hub.db.listening() as listener:
        await hub.db.transact(visit.caller.account, _watch, writes=False, listener=listener)
        await stream.prepare(visit.request)
        with suppress(Refusal, Unreachable, ConnectionError):  # The browser will reconnect.
            while True:
                await stream.write(b"data: look\n\n")
                await anyio.sleep(_SPACING)
                await listener.wait(_BEAT)
                await sessions.caller_of(hub, visit.secret)
    return stream


async def progress(visit: Visit) -> web.Response:
    page = await visit.ask(Logs, **visit.given("item", "cursor"), wait=_BEAT)
    await sessions.caller_of(visit.hub, visit.secret)  # The session may have ended meanwhile.
    return web.json_response(page)
