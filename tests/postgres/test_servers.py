"""Two servers on one database."""

import asyncio
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from cruxd.config import Config
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import NewThread, Tail
from cruxd.server.notifications import sending
from cruxd.server.runs import reconciler
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal
from tests.support.waiting import eventually, parked

pytestmark = pytest.mark.anyio
TASK = Spawn(new="A task.", project="web")


async def test_each_run_goes_to_one_host_whichever_server_it_asks(office, second):
    fleet = [
        server.host(name=f"h{n}", max_workers=5) for n, server in enumerate([office, second] * 3)
    ]
    spawned = await asyncio.gather(*(server.do(TASK) for server in [office, second] * 15))
    taken = await asyncio.gather(*(host.take() for host in fleet))
    assert sorted(job.run for jobs in taken for job in jobs) == sorted(r["run"] for r in spawned)


async def test_a_thread_gets_one_run_however_many_servers_are_asked_at_once(office, second):
    item = (await office.do(NewThread(project="web", text="A task.")))["id"]
    asked = (server.do(Spawn(item=item)) for server in [office, second] * 4)
    replies = await asyncio.gather(*asked, return_exceptions=True)
    assert sum(isinstance(reply, Refusal) for reply in replies) == 7


async def test_a_request_repeated_to_another_server_is_carried_out_once(office, second):
    first, again = await asyncio.gather(office.do(TASK, key="k"), second.do(TASK, key="k"))
    assert first == again


async def test_a_tail_never_skips_an_event_that_commits_late(office, second):
    async def post(tx, text, dawdle):
        await threads.post(tx, "web", "note", "someone", text)
        await asyncio.sleep(dawdle)  # with its id taken, while the other server goes on

    async def write(server, name, dawdle):
        for n in range(20):
            await server.transact(partial(post, text=f"{name}{n}", dawdle=dawdle))

    async def read(server):
        cursor, seen = 0, []
        while not {"slow19", "quick19"} <= set(seen):
            page = await server.do(Tail(after=cursor, wait=10))
            assert page["events"], seen
            cursor, seen = page["cursor"], seen + [event["text"] for event in page["events"]]
        return seen

    writers = write(office, "slow", 0.01), write(second, "quick", 0)
    *_, here, there = await asyncio.gather(*writers, read(office), read(second))
    stored = [row["text"] for row in await office.sql("SELECT text FROM events ORDER BY id")]
    assert here == there == stored and len(stored) == 40


async def test_a_wait_on_one_server_is_ended_by_a_commit_on_the_other(office, second):
    cursor = 0
    for waiter, writer in [(office, second), (second, office)] * 2:
        tail = await parked(waiter, Tail(after=cursor, wait=600))
        item = (await writer.do(NewThread(project="web", text="News.")))["id"]
        [event] = (await tail)["events"]
        assert event["item"] == item
        cursor = event["id"]


async def test_one_server_reconciles_until_its_lease_lapses(office, second):
    async def flagged_by(server):
        await server.transact(partial(reconciler.duty, server.hub))
        return len(await office.sql("SELECT id FROM runs WHERE flagged"))

    await office.do(TASK)
    await office.host().take()
    for server in (office, second):  # a server that has just started does not reconcile at all
        await flagged_by(server)
    office.now += (await office.sql("SELECT * FROM accounts"))[0]["silence_minutes"] * 60 - 1
    assert await flagged_by(office) == 0
    office.now += 2
    assert await flagged_by(second) == 0
    office.now += reconciler.INTERVAL * 2
    assert await flagged_by(second) == 1


async def test_one_server_sends_the_pushes_and_another_takes_over_when_it_is_gone(office, second):
    received, answer = [], asyncio.Event()

    async def target(request):
        received.append((await request.json())["message"])
        await answer.wait()
        return web.Response()

    async def send(server):
        with server.db.listening() as listener:
            await sending.send_due(server.hub, 1, listener)

    async with RawTestServer(target) as phone:
        config = Config.model_validate({"push": {"urls": [f"json://127.0.0.1:{phone.port}"]}})
        office.config = second.config = config
        await office.transact(lambda tx: threads.alert(tx, "Title", "first"))
        first = asyncio.create_task(send(office))
        await eventually(lambda: received)
        await send(second)
        answer.set()
        await first
        await office.transact(lambda tx: threads.alert(tx, "Title", "second"))
        await send(second)
        assert received == ["first"]
        office.now += 61
        await send(second)
        assert received == ["first", "second"]
