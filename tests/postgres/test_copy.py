"""`database copy`."""

import sqlite3
from contextlib import closing

import pytest

from cruxd.protocol.accounts.operations import AddAccount
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Need, NewThread
from cruxd.server.store import postgres, postgres_at, sqlite_file
from cruxd.server.store.copy import copy
from cruxd.system.errors import Refusal
from tests.support.office import opened
from tests.support.postgres import psql

pytestmark = pytest.mark.anyio
TABLES = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"


@pytest.fixture
async def source(tmp_path):
    path = tmp_path / "source.db"
    async with opened(str(path)) as office:
        await office.do(AddAccount(name="other"))
        for text in ("Plain.", "Tab\t, \\N, 'quotes' and 🙂\n" * 1000, "Still running."):
            await office.do(Spawn(new=text, project="web"), key=text)
        host = office.host()
        jobs = await host.take()
        await office.do(Need(item=jobs[0].item, kind="decide", question="Which?"))
        await host.end(jobs[0], cost_usd=0.1)
        await host.end(jobs[1], "died")
    return path


def edit(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


async def contents(location, tables):
    async with opened(location) as office:
        return {
            table: {tuple(row.items()) for row in await office.sql(f"SELECT * FROM {table}")}
            for table in tables
        }


async def test_every_row_of_every_table_arrives_and_new_ids_follow_on(source, url, monkeypatch):
    more = "CREATE TABLE a_later_one (item BIGINT REFERENCES items, flag BOOLEAN);"
    ours = postgres.migrations
    monkeypatch.setattr(postgres, "migrations", lambda serial: [*ours(serial), more])
    monkeypatch.setattr(sqlite_file, "SCRIPTS", [*sqlite_file.SCRIPTS, more + "\n"])
    sqlite_file.migrate(source, sqlite_file.SCRIPTS)
    edit(
        source,
        "INSERT INTO a_later_one SELECT 1, nullif(a.id % 3, 2) FROM events a, events b, "
        "events c, items",
    )

    counts = await copy(source, postgres_at(url))
    assert len(counts) + 1 == int(psql(url, TABLES))
    assert counts["runs"] == 3 and counts["a_later_one"] > 1000
    assert await contents(url, counts) == await contents(str(source), counts)
    async with opened(url) as office:
        assert (await office.do(Spawn(new="Next.", project="web")))["item"] == 4


async def test_a_target_with_anything_in_it_is_refused(source, office, url):
    await office.do(NewThread(project="mine", text="Keep me."))
    with pytest.raises(Refusal, match="is not empty"):
        await copy(source, postgres_at(url))
    assert psql(url, "SELECT text FROM items") == "Keep me."


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        ("UPDATE runs SET pid = 'nonsense'", "row of runs is damaged"),
        ("UPDATE runs SET item = item + 100", "foreign key"),
        ("CREATE TABLE stray (x)", "stray is not one of cruxd's"),
        ("PRAGMA user_version = 999", "newer cruxd"),
        ("PRAGMA user_version = 0", "not a cruxd database"),
    ],
)
async def test_a_copy_that_fails_leaves_nothing_behind(source, url, damage, says):
    edit(source, damage)
    with pytest.raises(Refusal, match=says):
        await copy(source, postgres_at(url))
    assert psql(url, TABLES) == "0"


def test_a_worker_runs_on_through_the_move_and_reports_to_postgresql(world, url):
    world.configure(server={"database": str(world.state / "crux.db")})
    assert "no database" in world.refused("database", "copy", url)
    item = world.spawn("until('go'); report('Across.')")
    world.running(item)
    assert "cruxd daemon --stop" in world.refused("database", "copy", url)
    world.crux("daemon", "--stop")
    assert "Cannot read" in world.refused("database", "copy", url, "--from", world.state / "id")
    assert world.json("database", "copy", url)["runs"] == 1
    world.configure(server={"database": url})
    (world.home / "go").touch()
    assert world.wait(item)["report"] == "Across."
    assert psql(url, "SELECT report FROM runs") == "Across."
