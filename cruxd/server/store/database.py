"""Transactions, whatever the engine, and the wake-ups that follow their commits.

The writers of one account run one at a time. So a check and its write cannot be raced, and an
account's events commit in the order of their ids, which is all that a cursor needs.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, TypeVar

import anyio

from cruxd.server.store.sql import query
from cruxd.system.bell import Bell

Row = dict[str, Any]
Execute = Callable[[str, dict[str, Any]], Awaitable[list[Row]]]
T = TypeVar("T")
_EVERYTHING = "*"


class Listener(Bell):
    """Rings when a transaction commits that rang one of the topics it watches."""

    def __init__(self, registry: dict[str, set["Listener"]]) -> None:
        super().__init__()
        self._registry = registry
        self._topics: set[str] | None = set()

    def watch(self, topic: str) -> None:
        if self._topics is not None:  # a transaction may outlive the request that began it
            self._topics.add(topic)
            self._registry.setdefault(topic, set()).add(self)

    def watches_any(self, topics: set[str]) -> bool:
        return not topics.isdisjoint(self._topics or ())

    def close(self) -> None:
        for topic in self._topics or ():
            self._registry[topic].discard(self)
            if not self._registry[topic]:
                del self._registry[topic]
        self._topics = None


class Tx:
    """One transaction, for one account. Every query is given `:account` and `:now`."""

    def __init__(
        self, execute: Execute, account: int, now: float, listener: Listener | None
    ) -> None:
        self._execute = execute
        self._listener = listener
        self.account = account
        self.now = now
        self.rung: set[str] = set()

    async def all(self, name: str, /, **arguments: Any) -> list[Row]:
        arguments |= {"account": self.account, "now": self.now}
        return await self._execute(query(name, arguments), arguments)

    async def first(self, name: str, /, **arguments: Any) -> Row | None:
        rows = await self.all(name, **arguments)
        return rows[0] if rows else None

    async def one(self, name: str, /, **arguments: Any) -> Row:
        [row] = await self.all(name, **arguments)
        return row

    async def run(self, name: str, /, **arguments: Any) -> None:
        await self.all(name, **arguments)

    def watch(self, topic: str) -> None:
        """Call this before reading, so that no commit can fall between the read and the wait."""
        if self._listener:
            self._listener.watch(f"{self.account}:{topic}")

    def ring(self, topic: str) -> None:
        """Wakes the topic's watchers, once this transaction has committed."""
        self.rung.add(f"{self.account}:{topic}")


class Database(ABC):
    def __init__(self) -> None:
        self.clock: Callable[[], float] | None = None  # in place of the engine's own
        self._listeners: dict[str, set[Listener]] = {}
        self._rung_since: dict[Listener, set[str]] = {}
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
        # In a task of its own: aiohttp cancels a handler whose client hangs up, and a cancel
        # scope's shield is no defence against that.
        task = asyncio.create_task(self._transact(account, work, writes, listener))
        self._running.add(task)
        task.add_done_callback(self._finished)
        await asyncio.wait([task])
        return task.result()

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()  # it is the caller's to see, if the caller is still there

    @contextmanager
    def listening(self) -> Iterator[Listener]:
        listener = Listener(self._listeners)
        try:
            yield listener
        finally:
            listener.close()

    @contextmanager
    def _catching_up(self, listener: Listener | None) -> Iterator[None]:
        """Rings a listener for topics that were rung in this block, before it watched them."""
        if not listener:
            yield
            return
        rung = self._rung_since[listener] = set()
        try:
            yield
        finally:
            del self._rung_since[listener]
            if _EVERYTHING in rung or listener.watches_any(rung):
                listener.ring()

    def wake(self, topics: Collection[str]) -> None:
        for rung in self._rung_since.values():
            rung.update(topics)
        for topic in topics:
            for listener in self._listeners.get(topic, ()):
                listener.ring()

    def wake_everyone(self) -> None:
        self.wake([_EVERYTHING, *self._listeners])
