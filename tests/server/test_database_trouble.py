"""A database that is damaged, deleted or restored loses no outcome, and reuses no number."""

import asyncio
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import List, NewThread
from cruxd.server.store import sqlite_file
from cruxd.system.errors import Refusal, Unreachable
from tests.support.office import opened
from tests.support.world import until


async def add(office, text="A task"):
    return (await office.do(NewThread(project="web", text=text)))["id"]


def back_up(path, to):
    with closing(sqlite3.connect(path)) as db:
        sqlite_file.back_up(db, to)
    return to


def texts(path):
    with closing(sqlite3.connect(path)) as db:
        return [text for [text] in db.execute("SELECT text FROM items ORDER BY id")]


def damage(path, table):
    with closing(sqlite3.connect(path)) as db:
        [page] = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize("lost", ["crux.db*", "crux.db", "crux.db-wal"])
async def test_a_deleted_database_acknowledges_nothing_more_and_is_saved(tmp_path, lost):
    async with opened(str(tmp_path / "crux.db")) as office:
        await add(office, "Before")
        for file in tmp_path.glob(lost):
            file.unlink()
        for op in (NewThread(project="web", text="After"), List()):
            with pytest.raises(Unreachable, match=r"(?s)deleted or replaced.*database restore"):
                await office.do(op)
    [rescued] = tmp_path.glob("crux.db.rescued-*")
    assert texts(rescued) == ["Before"]


async def test_a_backup_renamed_into_place_does_not_get_the_old_log_replayed_into_it(tmp_path):
    path = tmp_path / "crux.db"
    async with opened(str(path)) as office:
        await add(office, "Kept")
        backup = back_up(path, tmp_path / "backup")
        await add(office, "Later")
        backup.rename(path)
    assert texts(path) == ["Kept"]
    assert texts(next(tmp_path.glob("crux.db.rescued-*"))) == ["Kept", "Later"]


async def test_a_file_overwritten_in_place_is_noticed_though_its_pages_are_cached(tmp_path):
    path = tmp_path / "crux.db"
    async with opened(str(path)) as office:
        await add(office)
    async with opened(str(path)) as office:
        await office.do(List())
        damage(path, "items")
        with pytest.raises(Unreachable, match="is damaged"):
            await add(office)


async def test_a_checkpoint_by_another_program_is_no_damage(tmp_path):
    async with opened(str(tmp_path / "crux.db")) as office:
        await add(office)
        with closing(sqlite3.connect(tmp_path / "crux.db")) as other:
            other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert await add(office) == 2


async def test_a_refusal_never_cites_a_write_that_was_lost(tmp_path, monkeypatch):
    async def full_disk():
        raise sqlite3.OperationalError("database or disk is full")

    async with opened(str(tmp_path / "crux.db")) as office:
        item = await add(office)
        monkeypatch.setattr(office.db._thread, "commit", full_disk)
        both = (office.do(Spawn(item=item)) for _ in range(2))
        raised = await asyncio.gather(*both, return_exceptions=True)
    assert [type(error) for error in raised] == [Unreachable] * 2


async def test_numbers_that_a_database_has_lost_are_skipped(office):
    office.db.numbering.note(7)
    with pytest.raises(Refusal):  # A thread that is rolled back is not counted as used.
        await office.do(Spawn(new="A task", project="web", resume=True))
    assert office.db.numbering.highest == 7
    first = await add(office)
    assert first > 7 and await add(office) == first + 1


def test_an_old_sqlite_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(Refusal, match=r"needs 3\.35"):
        sqlite_file.migrate(tmp_path / "crux.db", sqlite_file.SCRIPTS)


@pytest.fixture
def database(world):
    world.configure(server={"database": str(world.state / "crux.db")})
    return world.state / "crux.db"


def failures(world):
    checks = world.json("doctor", status=None)["checks"]
    return {c["name"]: f"{c['detail']} {c['fix']}" for c in checks if c["status"] == "fail"}


def test_a_restore_under_an_open_run_keeps_its_outcome_and_its_number(world, database):
    world.wait(world.spawn("report()"))
    backup = back_up(database, world.home / "backup")
    item = world.spawn("until('go'); report('Not lost.')")
    world.running(item)
    assert "no file" in world.refused("database", "restore", "nothing")
    world.crux("database", "restore", backup)
    assert world.json("push", "Another")["id"] == item + 1
    assert f"#{item}" in failures(world)["runs"]
    (world.home / "go").touch()
    [outcome] = until(lambda: list(world.state.glob("runs/open/*/outcome.json")))
    os.utime(outcome, (time.time() - 60,) * 2)
    for command in ("ps", "digest"):
        assert f"#{item} reported" in world.crux(command).stderr
    assert "database reclaim" in failures(world)["runs"]
    [thread] = world.json("database", "reclaim").values()
    assert "Not lost." in world.json("show", thread)["text"]
    assert world.json("database", "reclaim") == {} and "runs" not in failures(world)


@pytest.mark.parametrize("where", ["a table", "its header"])
def test_a_damaged_database_is_named_and_its_workers_keep_their_daemon(world, database, where):
    item = world.spawn("until('go'); report('Kept.')")
    world.running(item)
    world.crux("daemon", "--stop")
    backup = shutil.copy(database, world.home / "backup")
    damage(database, "runs") if where == "a table" else database.write_bytes(b"rubbish" * 999)
    assert "is damaged" in world.crux("ps", status=5).stderr
    (world.home / "go").touch()
    until(lambda: list(world.state.glob("runs/open/*/outcome.json")))
    assert "database restore" in failures(world)["database"]
    world.crux("database", "restore", backup)
    assert world.wait(item)["report"] == "Kept."
