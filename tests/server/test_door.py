"""Clients that get nowhere are hung up on, and those that wait for the server are not."""

import asyncio
from functools import partial

import anyio
import pytest
from aiohttp import web

from cruxd.server import door

pytestmark = pytest.mark.anyio


@pytest.fixture
async def served(monkeypatch):
    monkeypatch.setattr(door, "PATIENCE", 0.3)
    release, clocks = anyio.Event(), door.Clocks()

    async def wait(request):
        await request.read()
        await release.wait()
        return web.Response(text="at last")

    app = web.Application()
    app.router.add_route("*", "/", wait)
    clocks.watch(app)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    listen = partial(asyncio.get_running_loop().create_server, host="127.0.0.1", port=0)
    await door.Door(runner, clocks, listen).start()
    writers = []

    async def send(data):
        reader, writer = await asyncio.open_connection(*runner.addresses[0])
        writers.append(writer)
        writer.write(data)
        return reader

    yield send, release, clocks
    for writer in writers:
        writer.close()
    await runner.cleanup()


POST = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n"


async def test_a_half_sent_request_is_cut_and_a_long_poll_is_not(served):
    send, release, _ = served
    poll = await send(POST + b"{}")
    for stalled in [await send(data) for data in (b"", b"GET / HTTP/1.1\r\n", POST + b"{")]:
        assert await stalled.read() == b""
    release.set()
    assert (await poll.read()).endswith(b"at last")  # It then idles, and is cut in its turn.


async def test_past_a_share_of_the_descriptors_the_longest_stalled_goes_at_once(
    served, monkeypatch
):
    send, _, clocks = served
    monkeypatch.setattr(door, "PATIENCE", 600)
    clocks._most = 3
    oldest, *others = [await send(b"") for _ in range(4)]
    assert await oldest.read() == b"" and not any(other.at_eof() for other in others)
