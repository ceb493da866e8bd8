"""The default engine: one SQLite file, fsynced at every commit.

Statements are indexed and take microseconds, while a trip to another thread and back takes longer
than most of them. So statements run on the event loop. Only the commit, which waits for the disk,
goes to aiosqlite's thread.

Shared commits
--------------
One fsync for each transaction would limit the server to the disk's rate of fsyncs. So transactions
that arrive together share a commit, and such a group is called a batch.

There is one connection, and transactions take turns on it by holding the lock `_turn`. A writer
opens an SQLite transaction if none is open, and does its work inside a savepoint. If the work
raises, only that savepoint is rolled back, and the rest of the batch is unharmed. If the work
changed a row, the SQLite transaction stays open, and `_batch` stands for it.

The writer then gives up its turn, and queues for the lock again in order to commit. The lock is
first come, first served, so every transaction that was already waiting runs before that commit and
joins the batch. The first member to get the lock back commits for all. The others find that their
batch is no longer the open one, and only check whether it failed.

A transaction sees the uncommitted writes of those before it in the batch. For that reason no
transaction returns until the batch that was open during its turn is on disk, even if it only read.
The same rule makes it safe to wake watchers before the commit: whatever they read, they cannot
act on it until it is durable. An exception is the one thing that does not wait. Its transaction
wrote nothing, so it is raised at once.

If the commit fails, or SQLite reports a fault such as a full disk, the whole batch is rolled back
and every member raises Unreachable. No caller had been told of success, so each can try again.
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

from cruxd.server.store.database import Database, Listener, T, Tx
from cruxd.server.store.sql import Columns, check_version, migrations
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

    async def _execute(self, sql: str, arguments: dict[str, Any]) -> list[Columns]:
        return [dict(row) for row in self._db.execute(sql, arguments)]

    async def _begin(self) -> None:
        """Opens a transaction, after waiting for any other process that is writing to the file."""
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
        # These pauses let the tasks that were just woken join the batch, as a host's poll joins
        # the spawn that woke it.
        for _ in range(3):
            await asyncio.sleep(0)
        async with self._turn:  # Everyone who was already waiting goes first, and joins the batch.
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
