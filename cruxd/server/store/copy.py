"""Copies a SQLite database into an empty PostgreSQL one: whole, or not at all.

Tables, columns and their order are read from the databases, so a new migration needs nothing here.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from graphlib import TopologicalSorter
from pathlib import Path

import asyncpg

from cruxd.server.store import postgres, sqlite_file
from cruxd.system.errors import Refusal

_BATCH = 500  # rows, any of which may hold a megabyte or two

_TABLES = """
    SELECT quote_ident(tablename) FROM pg_tables
    WHERE schemaname = current_schema() AND tablename <> 'schema_versions' ORDER BY 1
"""
_COLUMNS = """
    SELECT column_name, data_type = 'boolean' AS boolean, is_identity = 'YES' AS serial
    FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = $1
"""


async def copy(path: Path, target: postgres.Postgres) -> dict[str, int]:
    """Returns the number of rows in each table."""
    with _alone_with(path) as source:
        async with target.session() as connection:
            await postgres.migrate(connection, target.name)
            for [table] in await connection.fetch(_TABLES):
                if await connection.fetchval(f"SELECT EXISTS (SELECT FROM {table})"):
                    raise Refusal(
                        f"{target.name} is not empty: {table} has rows. Nothing was copied.\n"
                        "Copy into a new database, before any server has been started on it."
                    )
            counts = {
                table: await _copy_table(source, connection, table) for table in _in_order(source)
            }
            await connection.execute("COMMIT")
            return counts


@contextmanager
def _alone_with(path: Path) -> Iterator[sqlite3.Connection]:
    """What a server wrote during or after the copy would be left behind, so none may be up."""
    if not path.is_file():
        raise Refusal(f"There is no database at {path}. Name the SQLite file with --from.")
    try:
        with closing(_exclusive(path)) as source:
            if source.execute("PRAGMA user_version").fetchone() == (0,):
                raise Refusal(f"{path} is not a cruxd database. Name the right one with --from.")
        sqlite_file.migrate(path, sqlite_file.SCRIPTS)
        with closing(_exclusive(path)) as source:
            yield source
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise Refusal(
                f"{path} is in use, so nothing was copied.\n"
                "Stop its server first, as `cruxd daemon --stop` does; workers go on."
            ) from None
        raise Refusal(f"Cannot read {path}, so nothing was copied: {error}.") from None


def _exclusive(path: Path) -> sqlite3.Connection:
    """In this mode, the first read fails if another process so much as has the file open."""
    source = sqlite3.connect(path, timeout=1)
    source.execute("PRAGMA locking_mode=EXCLUSIVE")
    return source


def _in_order(source: sqlite3.Connection) -> list[str]:
    """Lists the tables so that each comes after those that it refers to."""
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    parents = 'SELECT "table" FROM pragma_foreign_key_list(?1) WHERE "table" <> ?1'
    graph = {
        table: [parent for [parent] in source.execute(parents, [table])]
        for [table] in source.execute(tables).fetchall()
    }
    return list(TopologicalSorter(graph).static_order())


async def _copy_table(source: sqlite3.Connection, target: asyncpg.Connection, table: str) -> int:
    columns = await target.fetch(_COLUMNS, table)
    if not columns:
        raise Refusal(
            f"The table {table} is not one of cruxd's. Nothing was copied; drop it first."
        )
    booleans = {column["column_name"] for column in columns if column["boolean"]}
    rows = source.execute(f'SELECT * FROM "{table}"')
    names = [name for name, *_ in rows.description]
    casts = [_boolean if name in booleans else postgres.storable for name in names]
    while batch := rows.fetchmany(_BATCH):
        try:
            records = [[cast(v) for cast, v in zip(casts, row, strict=True)] for row in batch]
            await target.copy_records_to_table(table, columns=names, records=records)
        except (TypeError, OverflowError) as error:  # SQLite lets any column hold anything
            raise Refusal(f"A row of {table} is damaged: {error}. Nothing was copied.") from None

    count = f'SELECT count(*) FROM "{table}"'
    [wanted], arrived = source.execute(count).fetchone(), await target.fetchval(count)
    if arrived != wanted:
        raise Refusal(f"Of {wanted} rows of {table}, {arrived} arrived. The copy was undone.")
    for key in (column["column_name"] for column in columns if column["serial"]):
        await target.execute(
            f'SELECT setval(pg_get_serial_sequence($1, $2), max("{key}")) FROM "{table}"',
            table,
            key,
        )
    await target.execute(f'ANALYZE "{table}"')
    return int(arrived)


def _boolean(value: int | None) -> bool | None:
    return None if value is None else bool(value)
