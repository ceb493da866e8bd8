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

# The stream speaks this often, in seconds, so that a browser can tell when the server has frozen.
_PULSE = 5
_BEAT = 25  # A browser is told to look at least this often, since ages change with no event.
_SPACING = 0.25  # events come in bursts, which one look can serve


async def _watch(tx: Tx) -> None:
    for topic in ("events", "runs", "hosts", changes.TOPIC):
        tx.watch(topic)


async def news(visit: Visit) -> web.StreamResponse:
    """Sends `!` when the browser should fetch its screen again, and `.` as a sign of life."""
    hub = visit.hub
    stream = web.StreamResponse(
        headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
    )
    with hub.db.listening() as listener:
        await hub.db.transact(visit.caller.account, _watch, writes=False, listener=listener)
        await stream.prepare(visit.request)
        with suppress(Refusal, Unreachable, ConnectionError):  # The browser will reconnect.
            while True:
                await stream.write(b"data: !\n\n")
                await anyio.sleep(_SPACING)
                for _ in range(_BEAT // _PULSE):
                    if await listener.wait(_PULSE):
                        break
                    await stream.write(b"data: .\n\n")
                await sessions.caller_of(hub, visit.secret)
    return stream


async def progress(visit: Visit) -> web.Response:
    page = await visit.ask(Logs, **visit.given("item", "cursor"), wait=_BEAT)
    await sessions.caller_of(visit.hub, visit.secret)  # The session may have ended meanwhile.
    return web.json_response(page)
