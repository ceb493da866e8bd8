"""Holds every query in the store to both engines, and to being needed."""

import itertools
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import cruxd
from cruxd.server.store import sql, sqlite
from cruxd.server.store.postgres import Postgres, positional

SOURCE = "\n".join(path.read_text() for path in Path(cruxd.__file__).parent.rglob("*.py"))


def variants():
    for name, text in sql.QUERIES.items():
        switches = sorted(set(re.findall(r"-- if (\w+)", text)))
        for values in itertools.product((None, True), repeat=len(switches)):
            given = dict(zip(switches, values, strict=True))
            yield f"{name} {given}", sql.query(name, given)


@pytest.mark.anyio
async def test_every_variant_of_every_query_prepares(office):
    async def on_postgres(text):
        async with office.db.session() as connection:
            await connection.prepare(positional(text)[0])

    async def on_sqlite(text):
        nulls = dict.fromkeys(positional(text)[1])
        await office.transact(lambda tx: tx._execute(f"EXPLAIN {text}", nulls))

    prepare = on_postgres if isinstance(office.db, Postgres) else on_sqlite
    faults = {}
    for label, text in variants():
        try:
            await prepare(text)
        except Exception as error:
            faults[label] = str(error)
    assert not faults, "\n".join(f"{label}: {fault}" for label, fault in faults.items())


def test_every_query_is_used():
    assert [name for name in sql.QUERIES if f'"{name}"' not in SOURCE] == []


def test_every_query_that_the_source_names_exists():
    named = set(re.findall(r'\btx\.(?:all|first|one|run)\(\s*"([^"]+)"', SOURCE))
    assert named and named - set(sql.QUERIES) == set()


def test_no_two_queries_share_a_name():
    files = Path(sql.__file__).parent.glob("queries/*.sql")
    assert sum(path.read_text().count("-- name: ") for path in files) == len(sql.QUERIES)


def test_only_real_parameters_are_numbered():
    text = "SELECT :b, ':no', x::text, :a, :b -- it's :not\nFROM t WHERE y = :a"
    numbered = "SELECT $1, ':no', x::text, $2, $1 -- it's :not\nFROM t WHERE y = $2"
    assert positional(text) == (numbered, ("b", "a"))


def test_no_query_walks_the_history_of_an_account_or_a_project():
    """SQLite has no statistics here, so it may pass over a partial index that would do."""
    history = "items|events|runs|needs|pushes|changes|evidence|words"
    walk = re.compile(
        rf"(?:SCAN|SEARCH) (?:{history})(?: USING (?:COVERING )?INDEX (\w+))?"
        r"(?: \(account=\?(?: AND project=\?)?\))?"
    )
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript("\n".join(sqlite.SCRIPTS))
        partial = "SELECT name FROM sqlite_master WHERE type = 'index' AND sql LIKE '%WHERE%'"
        small = {name for [name] in db.execute(partial)}
        walks = {
            (label.split()[0], step)
            for label, text in variants()
            if "None, 'live': None, 'slug': None" not in label  # no caller asks for all changes
            for *_, step in db.execute(
                f"EXPLAIN QUERY PLAN {text}", dict.fromkeys(positional(text)[1])
            )
            if (found := walk.fullmatch(step)) and found[1] not in small
        }
    unlimited = [(name, step) for name, step in sorted(walks) if name != "threads.list"]
    assert [(name, "COVERING" in step) for name, step in unlimited] == [
        ("events.latest", True),  # these two read a maximum off the end of an index
        ("runs.next", True),
    ], unlimited
