"""Lets a feature act on the end of a run, without being able to hold that ending up.

A feature declares a `Reactor`, lists it in features.py, and has it follow the threads that concern
it. The transaction that ends a run calls none of them. It only adds a row to `reactions` for each
follower of the thread.

Each reactor then has a duty of its own, which takes one row at a time. It deletes the row and acts
on the ending in the same transaction. A crash or a fault therefore undoes both, and an ending is
acted on exactly once, however many servers there are.

A thread's endings are acted on in order, so one that fails holds back the later endings of that
thread, for that reactor, until a retry succeeds. Other threads and other reactors go on.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import structlog

from cruxd.contract.outcome import Outcome
from cruxd.server.hub import Hub
from cruxd.server.reactions.queries import (
    ADD_REACTIONS,
    DUE_REACTIONS,
    FOLLOW_THREAD,
    TAKE_REACTION,
    DueReaction,
)
from cruxd.server.runs import queue
from cruxd.server.runs.queries import GET_RUN
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.store.wakeups import Listener
from cruxd.system.errors import Unreachable

log = structlog.get_logger()

_RECHECK = 30  # seconds until a retry, or until work that a crashed server left behind is found


async def record_ending(tx: Tx, run: Run) -> None:
    """Notes, in the transaction that ends the run, that its thread's followers must react."""
    for reactor in await tx.all(ADD_REACTIONS, run=run.id):
        tx.ring(f"reactions:{reactor}")


@dataclass(frozen=True)
class Reactor:
    name: str  # it is stored in the database, so renaming it takes a migration
    react: Callable[[Tx, Run, Outcome], Awaitable[None]]

    async def follow(self, tx: Tx, item: int) -> None:
        """From now on, `react` is called for each run that ends on this thread."""
        await tx.run(FOLLOW_THREAD, item=item, reactor=self.name)

    async def behind_on(self, tx: Tx) -> set[int]:
        """The threads with an ending that this reactor has yet to act on."""
        return {due.item for due in await self._due(tx)}

    async def catch_up(self, tx: Tx, item: int) -> None:
        """Acts on one thread's endings now, for a request that must not run ahead of them."""
        for due in await self._due(tx, item):
            await self._take(due, tx)

    async def duty(self, hub: Hub, account: int, listener: Listener | None = None) -> float:
        """Acts on every ending that is due, each in a transaction of its own."""

        async def look(tx: Tx) -> list[DueReaction]:
            tx.watch(f"reactions:{self.name}")
            return await self._due(tx)

        stuck: set[int] = set()
        for due in await hub.db.transact(account, look, writes=False, listener=listener):
            if due.item in stuck:
                continue
            try:
                await hub.db.transact(account, partial(self._take, due))
            except Unreachable:
                raise  # the database is at fault, and so the other threads would fail as well
            except Exception:
                log.exception("reaction_failed", reactor=self.name, item=due.item)
                stuck.add(due.item)
        return _RECHECK

    async def _due(self, tx: Tx, item: int | None = None) -> list[DueReaction]:
        return await tx.all(DUE_REACTIONS, reactor=self.name, item=item)

    async def _take(self, due: DueReaction, tx: Tx) -> None:
        # The row is gone if a request or another server has acted on it in the meantime.
        if run_id := await tx.first(TAKE_REACTION, id=due.id):
            run = await tx.one(GET_RUN, id=run_id)
            await self.react(tx, run, queue.outcome_of(run))
