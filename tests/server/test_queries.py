"""Holds every query in the store to both engines, and to being needed."""

import importlib
import itertools
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

import cruxd
from cruxd.server.store import sql, sqlite_file
from cruxd.server.store.postgres import Postgres, positional

SOURCE = "\n".join(path.read_text() for path in Path(cruxd.__file__).parent.rglob("*.py"))
FILES = sorted(Path(cruxd.__file__).parent.glob("server/*/queries.sql"))
QUERIES = [
    query
    for path in FILES
    for query in vars(importlib.import_module(f"cruxd.server.{path.parent.name}.queries")).values()
    if isinstance(query, sql.Query)
]


def variants():
    for query in QUERIES:
        switches = sorted(set(query.switches))
        for values in itertools.product((None, True), repeat=len(switches)):
            given = dict(zip(switches, values, strict=True))
            yield f"{query.name} {given}", query.sql(given)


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
    uses = Counter(re.findall(r"\b[A-Z_]+\b", SOURCE))
    assert [query.name for query in QUERIES if uses[query.name.upper()] < 2] == []


def test_every_block_of_sql_is_declared_once_under_a_name_of_its_own():
    blocks = [name for path in FILES for name in re.findall(r"-- name: (\w+)", path.read_text())]
    assert sorted(blocks) == sorted({query.name for query in QUERIES})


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
        db.executescript("\n".join(sqlite_file.SCRIPTS))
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
    unlimited = [(name, step) for name, step in sorted(walks) if name != "list_threads"]
    assert [(name, "COVERING" in step) for name, step in unlimited] == [
        ("latest_event", True),  # these two read a maximum off the end of an index
        ("next_run", True),
    ], unlimited
