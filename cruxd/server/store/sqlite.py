"""The default engine: one SQLite file, fsynced at every commit.

Statements are indexed and take microseconds, while a trip to another thread and back takes longer
than most of them. So they run on the event loop, and only the commit, which waits for the disk,
goes to aiosqlite's thread. Transactions that come together share a commit, each in a savepoint of
its own. None returns until all that it wrote or saw is on disk; a refusal is raised at once.
"""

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
_PATIENCE = 10


class _Batch:
    """Transactions that share one commit."""

    error: str | None = None


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self._turn = asyncio.Lock()
        self._batch: _Batch | None = None

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        try:
            migrate(self.path, SCRIPTS)
        except (sqlite3.Error, OSError) as error:
            raise Refusal(f"Cannot open the database {self.path}: {error}.") from None
        self._db = sqlite3.connect(
            self.path,
            isolation_level=None,
            timeout=0,
            check_same_thread=False,
            cached_statements=512,
        )
        self._db.row_factory = sqlite3.Row
        self._thread = await aiosqlite.Connection(lambda: self._db, iter_chunk_size=64)
        try:
            await self._thread.executescript("PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self._thread.close()

    async def _execute(self, sql: str, arguments: dict[str, Any]) -> list[Row]:
        return [dict(row) for row in self._db.execute(sql, arguments)]

    async def _begin(self) -> None:
        """Another server on the same file may be writing."""
        deadline = time.monotonic() + _PATIENCE
        while not self._db.in_transaction:
            try:
                self._db.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError as error:
                if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.002)

    async def _transact(
        self,
        account: int,
        work: Callable[[Tx], Awaitable[T]],
        writes: bool,
        listener: Listener | None,
    ) -> T:
        try:
            async with self._turn:
                if writes:
                    await self._begin()
                tx = Tx(self, self._execute, account, time.time(), listener)
                result = await (self._within_batch(work, tx) if writes else work(tx))
                batch = self._batch
            self.wake(tx.rung)
            if batch:  # a reader too may have seen what is not yet on disk
                await self._commit(batch)
        except sqlite3.OperationalError as error:
            raise Unreachable(f"The database {self.path} failed: {error}.") from error
        return result

    async def _within_batch(self, work: Callable[[Tx], Awaitable[T]], tx: Tx) -> T:
        changes = self._db.total_changes
        try:
            self._db.execute("SAVEPOINT work")
            result = await work(tx)
            self._db.execute("RELEASE work")
            if self._db.total_changes != changes:
                self._batch = self._batch or _Batch()
        except sqlite3.OperationalError as error:  # SQLite may have rolled everything back
            self._lose_batch(error)
            raise
        except BaseException:
            self._db.execute("ROLLBACK TO work")
            self._db.execute("RELEASE work")
            raise
        finally:
            if not self._batch:
                self._db.rollback()
        return result

    async def _commit(self, batch: _Batch) -> None:
        for _ in range(3):  # so that those we woke can join, as a host's poll joins a spawn
            await asyncio.sleep(0)
        async with self._turn:  # from the back of the line, so all who were waiting have joined
            if batch is self._batch:
                try:
                    await self._thread.commit()
                    self._batch = None
                except sqlite3.Error as error:
                    self._lose_batch(error)
        if batch.error:
            raise sqlite3.OperationalError(batch.error)

    def _lose_batch(self, error: sqlite3.Error) -> None:
        if self._batch:
            self._batch.error = str(error)
        self._batch = None
        self._db.rollback()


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
