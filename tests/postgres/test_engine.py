"""PostgreSQL's own part: starting up, the clock, locks, wake-ups, and losing the database."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import pytest

from cruxd.protocol.threads.operations import List, NewThread, Tail
from cruxd.server.accounts.queries import ALL_ACCOUNTS
from cruxd.server.hub import OPERATOR
from cruxd.server.store import database_at, postgres
from cruxd.server.store.sqlite_file import SCRIPTS
from cruxd.server.threads.queries import ADD_PROJECT, PROJECT_SLUGS
from cruxd.system.errors import Refusal, Unreachable
from tests.support.databases import CLUSTER
from tests.support.office import opened
from tests.support.postgres import Cluster, free_port, psql
from tests.support.waiting import parked

pytestmark = pytest.mark.anyio
NEWS = NewThread(project="web", text="News.")


async def test_servers_that_start_at_once_migrate_once(url):
    async def start(name):
        async with opened(url, name) as office:
            return await office.sql("SELECT id FROM accounts")

    assert await asyncio.gather(*map(start, "abcd")) == [[{"id": 1}]] * 4
    assert psql(url, "SELECT count(*) FROM schema_versions") == str(len(SCRIPTS))


async def test_an_upgrade_is_whole_or_leaves_the_schema_alone(office, url, monkeypatch):
    await office.do(NEWS)
    newer = [*SCRIPTS, "CREATE TABLE more (x INTEGER)", "CREATE TABLE items (x INTEGER)"]
    monkeypatch.setattr(postgres, "migrations", lambda serial: newer)
    with pytest.raises(Refusal, match="already exists"):
        await opened(url).__aenter__()
    assert psql(url, "SELECT to_regclass('more')") == ""

    newer.pop()
    async with opened(url) as upgraded:
        assert await upgraded.sql("SELECT * FROM more") == []
        assert len(await upgraded.do(List())) == 1
    monkeypatch.undo()
    with pytest.raises(Refusal, match="newer cruxd"):
        await opened(url).__aenter__()


async def test_time_is_the_databases(office, monkeypatch):
    async def now(tx):
        return tx.now

    office.db.clock = None
    before = time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 5.0)
        times = [await office.db.transact(1, now, writes=writes) for writes in (True, False)]
    assert before <= times[0] <= times[1] <= time.time()


async def test_a_commit_between_a_readers_snapshot_and_its_watch_still_wakes_it(office, second):
    await settled(office, second)

    async def read(tx):
        await office.do(NEWS)
        tx.watch("events")
        return await tx.all(PROJECT_SLUGS)

    with office.db.listening() as listener:
        assert await office.db.transact(1, read, writes=False, listener=listener) == []
        assert await listener.wait(0)


async def settled(office, second):
    """Returns once `office` hears `second`, and so is past the wake-up that connecting causes."""
    tail = await parked(office, Tail(after=0, project="other", wait=600))
    await second.do(NewThread(project="other", text="Hello."))
    await tail
    await office.sql("DELETE FROM projects")


async def test_one_accounts_writer_holds_up_neither_readers_nor_other_accounts(office, second):
    async def while_writing(tx):
        assert await second.do(List()) == []
        assert await office.transact(lambda other: other.all(ALL_ACCOUNTS), account=2)

    await office.transact(while_writing)


async def test_wake_ups_survive_a_crash_of_postgresql():
    with Cluster() as cluster:
        async with opened(cluster.url) as office, opened(cluster.url, "second") as second:
            cursor = 0
            for _ in range(2):  # the first may come before anyone listens again
                tail = await parked(office, Tail(after=cursor, wait=600))
                if not cursor:
                    await asyncio.to_thread(cluster.stop, "immediate")
                    with pytest.raises(Unreachable) as outage:
                        await second.do(NEWS)
                    assert cluster.password not in str(outage.value)
                    await asyncio.to_thread(cluster.start)
                item = (await second.do(NEWS))["id"]
                [event] = (await tail)["events"]
                assert event["item"] == item
                cursor = event["id"]


@pytest.mark.parametrize("mid_message", [False, True])
async def test_a_frozen_server_loses_its_lock_and_cannot_commit(
    office, second, monkeypatch, mid_message
):
    monkeypatch.setattr(postgres, "PATIENCE", 1)
    await second.sql("SET lock_timeout = '100ms'")

    async def freeze(tx):
        await tx.run(ADD_PROJECT, slug="stale")
        if mid_message:  # PostgreSQL now counts the session as active, and not as idle
            await tx._execute.args[0].prepare("SELECT 1")
        await second.do(NEWS)

    with pytest.raises(Unreachable):
        await office.transact(freeze)
    assert await office.sql("SELECT slug FROM projects") == [{"slug": "web"}]


async def test_a_server_that_is_only_slow_keeps_its_lock(office, second, monkeypatch):
    monkeypatch.setattr(postgres, "PATIENCE", 0.2)
    await second.sql("SET lock_timeout = '100ms'")
    begun = asyncio.Event()

    async def slow(tx):
        begun.set()
        await tx._execute("SELECT pg_sleep(1)", {})

    writer = asyncio.create_task(office.transact(slow))
    await begun.wait()
    await second.do(NEWS)
    await writer


@asynccontextmanager
async def line_to(url):
    """Yields the URL through a relay, and a function that silences its open connections."""
    port, open_lines, tasks = urlsplit(url).port, set(), set()

    async def carry(reader, writer, line):
        with suppress(OSError):
            while data := await reader.read(65536):
                if line in open_lines:
                    writer.write(data)
        writer.close()

    async def connect(reader, writer):
        tasks.add(asyncio.current_task())
        open_lines.add(writer)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(carry(reader, far_writer, writer), carry(far_reader, writer, writer))

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as relay:
        yield url.replace(f":{port}/", f":{relay.sockets[0].getsockname()[1]}/"), open_lines.clear
        await asyncio.wait(tasks)


async def test_a_server_whose_line_goes_silent_finds_out_and_hears_again(office, url, monkeypatch):
    monkeypatch.setattr(postgres, "PATIENCE", 1)
    async with line_to(url) as (through, silence), opened(through, "far") as far:
        await settled(far, office)
        cursor = (await far.do(Tail(after="now")))["cursor"]
        with far.db.listening() as listener:
            listener.watch(f"{OPERATOR.account}:events")
            silence()
            await office.do(NEWS)
            assert await listener.wait(30)
        failures = 0
        while not (page := await attempt(far.do(Tail(after=cursor)))):
            failures += 1
        assert failures and len(page["events"]) == 1


async def attempt(request):
    with suppress(Unreachable):
        return await request


@pytest.mark.parametrize(
    ("location", "status", "says"),
    [
        ("postgresql://cruxd:hunter2@{cluster}/postgres", 2, "password authentication failed"),
        ("postgresql://{cluster}/postgres?user=cruxd&password=hunter2", 2, "authentication"),
        ("postgresql://cruxd:hunter2@127.0.0.1:{closed}/crux", 5, "127.0.0.1"),
        ("postgresql://cruxd:a@hunter2@{cluster}/crux", 2, "percent-encoded"),
        ("postgresql://cruxd:a/hunter2@{cluster}/crux", 2, "percent-encoded"),
        ("postgresql://cruxd:hunter2#a@{cluster}/crux", 2, "percent-encoded"),
        ("postgresql://127.0.0.1:hunter2/crux", 2, "malformed"),
        ("mysql://cruxd:hunter2@{cluster}/crux", 2, "postgresql://"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(world, location, status, says):
    location = location.format(cluster=f"127.0.0.1:{urlsplit(CLUSTER).port}", closed=free_port())
    done = world.crux("server", "--database", location, status=status)
    assert says in done.stderr and "hunter2" not in done.stdout + done.stderr


async def test_a_database_that_is_missing_or_not_in_utf8_is_refused(url):
    with pytest.raises(Refusal, match="does not exist"):
        await opened(url + "_latin").__aenter__()
    name = url.rpartition("/")[2]
    psql(url, f"CREATE DATABASE {name}_latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    with pytest.raises(Refusal, match="not in UTF-8"):
        await opened(url + "_latin").__aenter__()


def test_without_the_extra_it_says_how_to_get_it(url, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with pytest.raises(Refusal, match=r"pip install '\.\[postgres\]'"):
        database_at(url)
