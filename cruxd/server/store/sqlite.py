"""The default engine: one SQLite file, fsynced at every commit."""

import asyncio
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import aiosqlite
import anyio

from cruxd.server.store.database import Database, Listener, Row, T, Tx
from cruxd.server.store.sql import check_version, migrations
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.files import locked, write

SCRIPTS = migrations("INTEGER PRIMARY KEY")


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        try:
            migrate(self.path, SCRIPTS)
        except (sqlite3.Error, OSError) as error:
            raise Refusal(f"Cannot open the database {self.path}: {error}.") from None
        self._connection = await aiosqlite.connect(self.path, isolation_level=None, timeout=10)
        try:
            self._connection.row_factory = sqlite3.Row
            await self._connection.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self._connection.close()

    async def _execute(self, sql: str, arguments: dict[str, Any]) -> list[Row]:
        return [dict(row) for row in await self._connection.execute_fetchall(sql, arguments)]

    async def _transact(
        self,
        account: int,
        work: Callable[[Tx], Awaitable[T]],
        writes: bool,
        listener: Listener | None,
    ) -> T:
        async with self._turn:
            try:
                if writes:
                    await self._execute("BEGIN IMMEDIATE", {})
                tx = Tx(self, self._execute, account, time.time(), listener)
                result = await work(tx)
                if writes:
                    await self._connection.commit()
            except sqlite3.OperationalError as error:
                raise Unreachable(f"The database {self.path} failed: {error}.") from error
            finally:
                if self._connection.in_transaction:
                    await self._connection.rollback()
        self.wake(tx.rung)
        return result


def migrate(path: Path, scripts: list[str]) -> None:
    """Brings the file up to date in one transaction, after a backup."""
    os.close(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600))  # its journal inherits the mode
    with (
        locked(path.with_name(f"{path.name}.flock"), patience=60),
        closing(sqlite3.connect(path, isolation_level=None)) as db,
    ):
        [version] = db.execute("PRAGMA user_version").fetchone()
        check_version(str(path), version, len(scripts))
        if version == len(scripts):
            return
        if version:
            backup = path.with_name(f"{path.name}.v{version}.backup")
            write(backup, b"")
            with closing(sqlite3.connect(backup)) as copy:
                db.backup(copy)
        db.execute("PRAGMA journal_mode=WAL")
        pending = "\n".join(scripts[version:])
        db.executescript(f"BEGIN IMMEDIATE; {pending}\nPRAGMA user_version={len(scripts)}; COMMIT")
