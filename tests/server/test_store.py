"""What the store promises on either engine."""

import asyncio
from contextlib import suppress

import anyio
import pytest

from cruxd.protocol.runs.operations import Await, Spawn
from cruxd.protocol.threads.operations import List
from cruxd.server.accounts.handlers import ensure_first
from cruxd.server.accounts.queries import ALL_ACCOUNTS
from cruxd.server.hub import NO_ACCOUNT, OPERATOR
from cruxd.server.store import database_at
from cruxd.server.store.wakeups import Wakeups
from cruxd.server.threads import threads
from cruxd.server.threads.queries import ADD_PROJECT
from cruxd.system.errors import Refusal, Unreachable
from tests.support.databases import fresh_database
from tests.support.office import opened

pytestmark = pytest.mark.anyio


async def test_a_failed_transaction_writes_nothing_and_wakes_nobody(office):
    async def watch(tx):
        tx.watch("news")

    async def fail(tx):
        await tx.run(ADD_PROJECT, slug="web")
        tx.ring("news")
        raise Refusal("No.")

    with office.db.listening() as listener:
        await office.db.transact(OPERATOR.account, watch, listener=listener)
        await listener.wait(0)
        with pytest.raises(Refusal):
            await office.transact(fail)
        assert not await listener.wait(0)
    assert await office.sql("SELECT * FROM projects") == []


async def test_a_transaction_outlives_the_cancelling_of_its_caller(office):
    begun, go_on = asyncio.Event(), asyncio.Event()

    async def work(tx):
        await tx.run(ADD_PROJECT, slug="first")
        begun.set()
        await go_on.wait()
        await tx.run(ADD_PROJECT, slug="second")

    caller = asyncio.create_task(office.transact(work))
    await begun.wait()
    caller.cancel()
    go_on.set()
    assert len(await office.sql("SELECT * FROM projects")) == 2


async def test_the_first_account_is_number_one_even_after_a_start_that_was_cut_short(tmp_path):
    async def cut_short(tx):
        await ensure_first(tx)
        raise Refusal("Killed.")

    db = database_at(fresh_database(tmp_path))
    async with db.open():
        with pytest.raises(Refusal):
            await db.transact(NO_ACCOUNT, cut_short)
        await db.transact(NO_ACCOUNT, ensure_first)
        [account] = await db.transact(NO_ACCOUNT, lambda tx: tx.all(ALL_ACCOUNTS))
    assert account.id == OPERATOR.account


async def test_an_outcome_with_a_nul_in_it_is_delivered(office):
    host = office.host()
    item = (await office.do(Spawn(new="A task.", project="web")))["item"]
    [job] = await host.take()
    await host.end(job, report="before\0after", stderr="\0", session_id="s\0")
    outcome = await office.do(Await(item=item))
    assert outcome["report"].startswith("before") and outcome["report"].endswith("after")


async def test_sums_are_plain_numbers(office):
    [row] = await office.sql("SELECT sum(id) AS total, avg(id) AS mean FROM accounts")
    assert [(type(value), value) for value in row.values()] == [(int, 1), (float, 1.0)]


async def test_a_line_is_woken_one_at_a_time_until_it_is_dismissed():
    wakeups = Wakeups()
    with wakeups.listening() as a, wakeups.listening() as b, wakeups.listening() as c:
        for listener in (a, b, c):
            listener.line_up("queue")
        wakeups.wake(["queue"])
        assert [await x.wait(0) for x in (c, b, a)] == [False, False, True]
        assert not await a.wait(0)  # it has had its look
        assert [await x.wait(0) for x in (c, b)] == [False, True]
        wakeups.dismiss("queue")
        assert [await x.wait(0) for x in (b, c, a)] == [False, False, False]
    assert not wakeups._topics


async def test_one_that_leaves_the_line_passes_its_turn_on():
    wakeups = Wakeups()
    with wakeups.listening() as last:
        with wakeups.listening() as first:
            first.line_up("queue")
            last.line_up("queue")
            wakeups.wake(["queue"])
        assert await last.wait(0)


async def test_a_ring_during_a_look_earns_another_look():
    wakeups = Wakeups()
    with wakeups.listening() as only:
        only.line_up("queue")
        wakeups.wake(["queue"])
        assert await only.wait(0)
        wakeups.wake(["queue"])
        assert [await only.wait(0), await only.wait(0)] == [True, False]


async def test_a_refused_write_leaves_nothing_and_spares_those_that_commit_with_it(office):
    async def push(number):
        async def work(tx):
            await threads.create(tx, "web", str(number), "user")
            if number % 3 == 0:
                raise Refusal("no")

        with suppress(Refusal):
            await office.transact(work)

    async with anyio.create_task_group() as tasks:
        for number in range(30):
            tasks.start_soon(push, number)
    for table in ("items", "events"):
        kept = {int(row["text"]) for row in await office.sql(f"SELECT text FROM {table}")}
        assert kept == {number for number in range(30) if number % 3}


async def test_nobody_is_told_of_a_write_whose_commit_then_fails(tmp_path):
    async with opened(str(tmp_path / "crux.db")) as office:

        async def doomed(tx):
            await threads.create(tx, "web", "lost", "user")
            await tx._execute("PRAGMA defer_foreign_keys = ON", {})
            await tx._execute("INSERT INTO projects (account, slug) VALUES (99, 'x')", {})

        writer, reader = office.transact(doomed), office.do(List())
        told = await asyncio.gather(writer, reader, return_exceptions=True)
        assert [type(reply) for reply in told] == [Unreachable, Unreachable]
        assert await office.do(List()) == []
