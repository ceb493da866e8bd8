"""Transactions, whatever the engine, and the wake-ups that follow their commits.

The writers of one account run one at a time. So a check and its write cannot be raced, and an
account's events commit in the order of their ids, which is all that a cursor needs.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from cruxd.server.store.numbering import Numbering
from cruxd.server.store.sql import Columns, Query
from cruxd.server.store.wakeups import Listener, Wakeups

if TYPE_CHECKING:
    from cruxd.server.hooks import Hooks
    from cruxd.server.threads.queries import ThreadRow

Execute = Callable[[str, dict[str, Any]], Awaitable[list[Columns]]]
T = TypeVar("T")

HIGHEST_THREAD = Query("highest_thread", "SELECT coalesce(max(id), 0) FROM items", int)


class Tx:
    """One transaction, for one account. Every query is given `:account` and `:now`."""

    def __init__(
        self, db: "Database", execute: Execute, account: int, now: float, listener: Listener | None
    ) -> None:
        self._db = db
        self._execute = execute
        self._listener = listener
        self.account = account
        self.now = db.clock() if db.clock else now
        self.rung: set[str] = set()
        self.newest_thread = 0

    @property
    def hooks(self) -> "Hooks":
        return self._db.hooks

    async def all(self, query: Query[T], /, **arguments: Any) -> list[T]:
        arguments |= {"account": self.account, "now": self.now}
        return [query.read(row) for row in await self._execute(query.sql(arguments), arguments)]

    async def first(self, query: Query[T], /, **arguments: Any) -> T | None:
        rows = await self.all(query, **arguments)
        return rows[0] if rows else None

    async def one(self, query: Query[T], /, **arguments: Any) -> T:
        [row] = await self.all(query, **arguments)
        return row

    async def run(self, statement: Query[Any], /, **arguments: Any) -> None:
        await self.all(statement, **arguments)

    async def add_thread(self, insert: Query["ThreadRow"], /, **arguments: Any) -> "ThreadRow":
        """Runs the query that adds a thread, whose `:number` is null unless numbers were lost."""
        used, number = self._db.numbering.highest, None
        if await self.one(HIGHEST_THREAD) < used:
            number = await self._db.number_after(self, used)
        row = await self.one(insert, number=number, **arguments)
        self.newest_thread = row.id
        return row

    def watch(self, topic: str) -> None:
        """Call this before reading, so that no commit can fall between the read and the wait."""
        if self._listener:
            self._listener.watch(f"{self.account}:{topic}")

    def line_up(self, topic: str) -> None:
        """Like `watch`, but the listeners in a topic's line are woken one at a time, in order."""
        if self._listener:
            self._listener.line_up(f"{self.account}:{topic}")

    def dismiss(self, topic: str) -> None:
        """Lets the topic's line sleep on: a writer has found that nothing is left for it."""
        self._db.dismiss(f"{self.account}:{topic}")

    def ring(self, topic: str) -> None:
        """Wakes the topic's watchers, once this transaction has committed."""
        self.rung.add(f"{self.account}:{topic}")


class Database(Wakeups, ABC):
    hooks: "Hooks"  # There is no default, so a server that forgets to set them fails loudly.

    def __init__(self) -> None:
        super().__init__()
        self.clock: Callable[[], float] | None = None  # A test's, in place of the engine's.
        self.numbering = Numbering()
        self.ruined: str | None = None  # Why it is unusable until a restart, and the way back.
        self.awaits_room = False  # A full disk has kept it from opening so far.
        self._running: set[asyncio.Task[Any]] = set()

    @abstractmethod
    def _connected(self) -> AbstractAsyncContextManager[None]:
        """Connects, and brings the schema up to date."""

    @abstractmethod
    async def _transact(
        self,
        account: int,
        work: Callable[[Tx], Awaitable[T]],
        writes: bool,
        listener: Listener | None,
    ) -> T:
        """Commits and wakes, or rolls back. A fault of the engine is raised as Unreachable."""

    async def number_after(self, tx: Tx, used: int) -> int | None:
        """Skips the thread numbers up to `used`. Returns the next, or None if the engine picks."""
        return used + 1

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async with self._connected():
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(*self._running, return_exceptions=True)

    async def transact(
        self,
        account: int,
        work: Callable[[Tx], Awaitable[T]],
        *,
        writes: bool = True,
        listener: Listener | None = None,
    ) -> T:
        # The transaction runs in a task of its own, because aiohttp cancels a handler whose client
        # hangs up, and a cancel scope's shield is no defence against that.
        task = asyncio.create_task(self._transact_and_note(account, work, writes, listener))
        self._running.add(task)
        task.add_done_callback(self._finished)
        await asyncio.wait([task])
        return task.result()

    async def _transact_and_note(
        self,
        account: int,
        work: Callable[[Tx], Awaitable[T]],
        writes: bool,
        listener: Listener | None,
    ) -> T:
        async def numbered(tx: Tx) -> tuple[T, int]:
            return await work(tx), tx.newest_thread

        result, newest_thread = await self._transact(account, numbered, writes, listener)
        self.numbering.note(newest_thread)
        return result

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # Keeps asyncio from logging an error whose caller has gone.
