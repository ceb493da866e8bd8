"""Sends committed pushes through Apprise, and retries each target until it has them.

Every target goes at its own pace, in its own thread, so one that is dead or hangs delays no other.
"""

import json
from collections import Counter
from functools import partial

import anyio
import structlog
from anyio.to_thread import run_sync

from cruxd.server.accounts.queries import GET_ACCOUNT
from cruxd.server.hub import FIRST_ACCOUNT, Hub, fingerprint
from cruxd.server.notifications.queries import (
    COUNT_FAILURE,
    NEWEST_UNSENT,
    NEXT_FOR_TARGET,
    SET_TARGETS_REACHED,
    SETTLE_NOTIFICATIONS,
    TARGETS_REACHED,
)
from cruxd.server.store import Row, Tx
from cruxd.server.store.database import Listener
from cruxd.system.notify import notify

log = structlog.get_logger()

_LEASE = 60
_BACKOFF = (1, 2, 5, 15, 60, 300)


async def targets(hub: Hub, tx: Tx) -> list[str]:
    """The server's own `[push]` is for the first account alone."""
    own = hub.config().push.urls if tx.account == FIRST_ACCOUNT else []
    return [*dict.fromkeys([*own, *json.loads((await tx.one(GET_ACCOUNT))["push_urls"])])]


async def send_due(hub: Hub, account: int, listener: Listener) -> float | None:
    """Returns when every target has every push, or when another server is sending them."""
    busy: set[str] = set()
    failures: Counter[str] = Counter()

    async def attend(url: str, push: Row, number: int) -> None:
        if await _send(hub, account, url, push):
            del failures[url]
        else:  # by number, since a URL is a secret
            log.warning("push_failed", item=push["item"], account=account, target=number)
            await anyio.sleep(_BACKOFF[min(failures[url], len(_BACKOFF) - 1)])
            failures[url] += 1
        busy.remove(url)
        listener.ring()

    async with anyio.create_task_group() as tasks:
        while True:
            # Copied first: a target that finishes during the read would get its push again.
            occupied = set(busy)
            owed = await hub.db.transact(account, partial(_owed, hub), listener=listener)
            if owed is None:
                return _LEASE / 4
            if not owed:
                tasks.cancel_scope.cancel()  # all that can be left is a target that was removed
                break
            for number, (url, push) in enumerate(owed.items(), 1):
                if push and url not in occupied:
                    busy.add(url)
                    tasks.start_soon(attend, url, push, number)
            await listener.wait(_LEASE / 4)
    return None


async def _owed(hub: Hub, tx: Tx) -> dict[str, Row | None] | None:
    """Each target's next push; empty if none has one, and None if the lease is another's."""
    tx.watch("pushes")
    if not (newest := (await tx.one(NEWEST_UNSENT))["id"]):
        return {}
    if not await hub.holds(tx, "pushes", _LEASE):
        return None
    owed = {
        url: await tx.first(NEXT_FOR_TARGET, target=f"%{fingerprint(url)}%")
        for url in await targets(hub, tx)
    }
    waiting = [push["oldest"] for push in owed.values() if push]
    await tx.run(SETTLE_NOTIFICATIONS, before=min(waiting, default=newest + 1))
    return owed if waiting else {}


async def _send(hub: Hub, account: int, url: str, push: Row) -> bool:
    body = push["body"]
    if (public_url := hub.config().server.public_url) and push["item"]:
        body += f"\n{public_url.rstrip('/')}/threads/{push['item']}"
    # Not from the shared pool of threads, which outcomes are saved in.
    own = anyio.CapacityLimiter(1)
    sent = await run_sync(notify, url, push["title"], body, abandon_on_cancel=True, limiter=own)

    async def record(tx: Tx) -> None:
        if not sent:
            return await tx.run(COUNT_FAILURE, id=push["id"])
        reached = json.loads((await tx.one(TARGETS_REACHED, id=push["id"]))["reached"])
        await tx.run(
            SET_TARGETS_REACHED, id=push["id"], reached=json.dumps([*reached, fingerprint(url)])
        )

    await hub.db.transact(account, record)
    return sent
