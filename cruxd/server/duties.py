"""Keeps the server's background work going, for every account."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
import structlog

from cruxd.server.accounts.queries import ALL_ACCOUNTS, Account
from cruxd.server.branches import jobs
from cruxd.server.changes import tick
from cruxd.server.checks import surveys
from cruxd.server.features import REACTORS
from cruxd.server.forges import following
from cruxd.server.hub import FIRST_ACCOUNT, Hub
from cruxd.server.leads import members
from cruxd.server.notifications import sending
from cruxd.server.runs import reconciler
from cruxd.server.schedules import firing
from cruxd.server.store import Tx
from cruxd.server.store.wakeups import Listener
from cruxd.server.threads import search
from cruxd.system.errors import Unreachable

log = structlog.get_logger()

# One round of a duty. It runs again after the seconds that it returns, or when a topic rings.
Round = Callable[[Hub, int, Listener], Awaitable[float | None]]


def _in_one_transaction(work: Callable[[Hub, Tx], Awaitable[float | None]]) -> Round:
    return lambda hub, account, ear: hub.db.transact(account, partial(work, hub), listener=ear)


DUTIES: dict[str, Round] = {
    "agents": _in_one_transaction(lambda _hub, tx: members.wake(tx)),
    "coordinator": _in_one_transaction(tick.duty),
    "merges": _in_one_transaction(jobs.duty),
    "surveys": _in_one_transaction(surveys.duty),
    "forges": _in_one_transaction(lambda _hub, tx: following.duty(tx)),
    "pushes": sending.send_due,
    "search": _in_one_transaction(lambda _hub, tx: search.catch_up(tx)),
    "schedules": firing.duty,
    "reconciler": _in_one_transaction(reconciler.duty),
    **{f"reactor:{reactor.name}": reactor.duty for reactor in REACTORS},
}


async def attend(hub: Hub) -> None:
    attended: set[int] = set()

    async def accounts(tx: Tx) -> list[Account]:
        tx.watch("accounts")
        return await tx.all(ALL_ACCOUNTS)

    async with anyio.create_task_group() as tasks:

        async def welcome(hub: Hub, account: int, listener: Listener) -> None:
            for row in await hub.db.transact(account, accounts, writes=False, listener=listener):
                if row.id not in attended:
                    attended.add(row.id)
                    for name, round in DUTIES.items():
                        tasks.start_soon(_keep, hub, row.id, name, round)

        await _keep(hub, FIRST_ACCOUNT, "accounts", welcome)


async def _keep(hub: Hub, account: int, name: str, round: Round) -> None:
    with hub.db.listening() as listener:
        while True:
            try:
                delay = await round(hub, account, listener)
            except* Unreachable as failed:
                log.warning("duty_delayed", duty=name, error=str(failed.exceptions[0]))
                delay = 2
            except* Exception:  # one account's trouble must not stop the others' outcomes
                log.exception("duty_failed", duty=name, account=account)
                delay = 30
            # Another server on the same SQLite file cannot ring us, so never sleep for long.
            if await listener.wait(600 if delay is None else delay):
                await anyio.sleep(0.05)  # events come in bursts, which one round can serve
