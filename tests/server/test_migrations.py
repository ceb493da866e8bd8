"""Bringing a SQLite file up to date at start."""

import sqlite3
from contextlib import closing

import pytest

from cruxd.protocol.threads.operations import NewThread, Show
from cruxd.server.store import sqlite_file
from tests.support.office import opened


def ask(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


@pytest.fixture
async def path(tmp_path):
    async with opened(str(tmp_path / "crux.db")) as office:
        await office.do(NewThread(project="web", text="Keep me."))
    assert not list(tmp_path.glob("*.backup"))
    return tmp_path / "crux.db"


async def test_a_start_backs_up_and_then_migrates(path, monkeypatch):
    version = len(sqlite_file.SCRIPTS)
    monkeypatch.setattr(
        sqlite_file, "SCRIPTS", [*sqlite_file.SCRIPTS, "CREATE TABLE later (x TEXT);"]
    )
    for _ in range(2):
        async with opened(str(path)) as office:
            assert (await office.do(Show(item=1)))["text"] == "Keep me."
    [backup] = path.parent.glob("*.backup")
    assert (backup.name, backup.stat().st_mode & 0o777) == (f"crux.db.v{version}.backup", 0o600)
    assert ask(backup, "SELECT text FROM items") == [("Keep me.",)]
    assert ask(backup, "PRAGMA user_version") == [(version,)]
    assert ask(path, "PRAGMA user_version") == [(version + 1,)]
    assert ask(path, "SELECT * FROM later") == []


async def test_a_migration_that_fails_halfway_changes_nothing(path):
    with pytest.raises(sqlite3.Error):
        sqlite_file.migrate(
            path, [*sqlite_file.SCRIPTS, "UPDATE items SET text = 'lost';", "NONSENSE;"]
        )
    assert ask(path, "SELECT text FROM items") == [("Keep me.",)]
    assert ask(path, "PRAGMA user_version") == [(len(sqlite_file.SCRIPTS),)]


async def test_with_no_backup_there_is_no_migration(path):
    path.with_name(f"crux.db.v{len(sqlite_file.SCRIPTS)}.backup").mkdir()
    with pytest.raises(OSError):
        sqlite_file.migrate(path, [*sqlite_file.SCRIPTS, "UPDATE items SET text = 'lost';"])
    assert ask(path, "SELECT text FROM items") == [("Keep me.",)]


@pytest.mark.parametrize("command", ["ps", "server"])
async def test_a_newer_database_is_refused_untouched(world, path, command):
    ask(path, "PRAGMA user_version = 9999")
    before = path.read_bytes()
    world.configure(server={"database": path})
    said = world.refused(command)
    assert "newer cruxd" in said and "Upgrade" in said
    assert path.read_bytes() == before
