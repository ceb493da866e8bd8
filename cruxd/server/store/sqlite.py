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
act on it until it is durable. A refusal waits too, because it may cite a write that the batch then
loses.

If the commit fails, or SQLite reports a fault such as a full disk, the whole batch is rolled back
and every member raises Unreachable. No caller had been told of success, so each can try again.

When the file goes bad
----------------------
The file can be damaged, deleted or replaced while it is open. Each transaction looks for that
before it begins, and each batch after its commit. From then on every transaction raises Unreachable
with the cause and the way back, so hosts keep their outcomes. The daemon stays up for its workers.
"""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import aiosqlite
import anyio

from cruxd.server.store import sqlite_file
from cruxd.server.store.database import Database, T, Tx
from cruxd.server.store.sql import Columns
from cruxd.server.store.wakeups import Listener
from cruxd.system.errors import Refusal, Unreachable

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
        self._stack = AsyncExitStack()

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        async with self._stack:
            await self._open()
            yield

    async def _open(self) -> None:
        """On a full disk, each transaction tries this again. Workers need their daemon by then."""
        was_in_use = self.path.is_file() and self.path.stat().st_size > 0
        try:
            async with AsyncExitStack() as stack:
                sqlite_file.migrate(self.path, sqlite_file.SCRIPTS)
                await self._connect(stack)
                self._stack.push_async_exit(stack.pop_all())
            self.awaits_room = False
        except (sqlite3.Error, OSError) as error:
            if sqlite_file.is_damage(error):
                self.ruined = sqlite_file.damaged(self.path, error)
            elif was_in_use and sqlite_file.lacks_room(error):
                self.awaits_room = True
            else:
                raise Refusal(f"Cannot open the database {self.path}: {error}.") from None

    async def _connect(self, stack: AsyncExitStack) -> None:
        self._db = sqlite3.connect(
            self.path,
            isolation_level=None,
            timeout=0,
            check_same_thread=False,
            cached_statements=512,
        )
        self._db.row_factory = sqlite3.Row
        self._thread = await aiosqlite.Connection(lambda: self._db, iter_chunk_size=64)
        stack.push_async_callback(self._close)
        # Without `temp_store`, each savepoint's undo log would spill into a new temporary file.
        await self._thread.executescript(
            "PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON; PRAGMA temp_store=MEMORY"
        )
        self._others_commits = self._data_version()
        self._files = sqlite_file.OpenFiles(self.path)
        stack.push_async_callback(self._examine)  # It may have been deleted since the last look.

    async def _close(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._thread.close()

    def _data_version(self) -> int:
        """A number that changes whenever another connection has committed."""
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    async def _examine(self) -> None:
        """Sets `ruined` if the file is no longer the database that this connection opened."""
        if self.ruined:
            return
        with anyio.CancelScope(shield=True):
            if not self._files.are_in_place():
                self._lose_batch("it was deleted or replaced")
                self.ruined = await anyio.to_thread.run_sync(self._files.rescue, self._db)
            elif not self._batch and self._files.were_written():
                # Another server may write the file. Anything else, such as `cp`, may have torn it.
                before, self._others_commits = self._others_commits, self._data_version()
                if before == self._others_commits:
                    self._db.execute("PRAGMA shrink_memory")  # The cache would hide the damage.
                    if finding := await anyio.to_thread.run_sync(sqlite_file.damage_in, self._db):
                        self.ruined = sqlite_file.damaged(self.path, finding)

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
        refusal = None
        try:
            async with self._turn:
                if self.awaits_room and not self.ruined:
                    await self._open()
                if self.awaits_room and not self.ruined:
                    raise Unreachable(f"The database {self.path} cannot open: its disk is full.")
                await self._examine()
                if self.ruined:
                    raise Unreachable(self.ruined)
                if writes:
                    await self._begin()
                tx = Tx(self, self._execute, account, time.time(), listener)
                try:
                    result = await (self._within_batch(work, tx) if writes else work(tx))
                    self.wake(tx.rung)
                except Refusal as raised:
                    refusal = raised
                batch = self._batch
            if batch:  # A reader or a refusal too may have seen what is not yet on disk.
                await self._commit(batch)
        except sqlite3.DatabaseError as error:
            if sqlite_file.is_damage(error):
                self.ruined = sqlite_file.damaged(self.path, error)
            elif not isinstance(error, sqlite3.OperationalError):
                raise  # The query is at fault, and not the database.
            failed = f"The database {self.path} failed: {error}."
            raise Unreachable(self.ruined or failed) from error
        if refusal:
            raise refusal
        return result

    async def _within_batch(self, work: Callable[[Tx], Awaitable[T]], tx: Tx) -> T:
        changes = self._db.total_changes
        try:
            self._db.execute("SAVEPOINT work")
            result = await work(tx)
            self._db.execute("RELEASE work")
            if self._db.total_changes != changes:
                self._batch = self._batch or _Batch()
        except BaseException as error:
            if isinstance(error, sqlite3.OperationalError) or sqlite_file.is_damage(error):
                self._lose_batch(error)  # SQLite may have rolled everything back already.
            else:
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
                self._files.were_written()  # Our own commit may have been a checkpoint.
                await self._examine()
                batch.error = batch.error or self.ruined
        if batch.error:
            raise sqlite3.OperationalError(batch.error)

    def _lose_batch(self, error: object) -> None:
        if self._batch:
            self._batch.error = str(error)
        self._batch = None
        self._db.rollback()
