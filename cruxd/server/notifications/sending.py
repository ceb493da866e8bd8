"""Sends committed notifications through Apprise, and retries each target until it has them.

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
    Notification,
)
from cruxd.server.store import Tx
from cruxd.server.store.database import Listener
from cruxd.system.notify import notify

log = structlog.get_logger()

_LEASE = 60
_BACKOFF = (1, 2, 5, 15, 60, 300)


async def targets(hub: Hub, tx: Tx) -> list[str]:
    """The account's Apprise URLs. Those in the server's `[push]` are for the first account only."""
    own = hub.config().push.urls if tx.account == FIRST_ACCOUNT else []
    return [*dict.fromkeys([*own, *(await tx.one(GET_ACCOUNT)).push_urls])]


async def send_due(hub: Hub, account: int, listener: Listener) -> float | None:
    """Returns when every target has every notification, or when another server is sending them."""
    busy: set[str] = set()
    failures: Counter[str] = Counter()

    async def attend(url: str, notification: Notification, number: int) -> None:
        if await _send(hub, account, url, notification):
            del failures[url]
        else:  # A URL is a secret, so the log names the target by its number.
            log.warning("push_failed", item=notification.item, account=account, target=number)
            await anyio.sleep(_BACKOFF[min(failures[url], len(_BACKOFF) - 1)])
            failures[url] += 1
        busy.remove(url)
        listener.ring()

    async with anyio.create_task_group() as tasks:
        while True:
            # Copy this before the read, or a target that finishes meanwhile gets a duplicate.
            occupied = set(busy)
            owed = await hub.db.transact(account, partial(_owed, hub), listener=listener)
            if owed is None:
                return _LEASE / 4
            if not owed:
                tasks.cancel_scope.cancel()  # Any task still running serves a removed target.
                break
            for number, (url, notification) in enumerate(owed.items(), 1):
                if notification and url not in occupied:
                    busy.add(url)
                    tasks.start_soon(attend, url, notification, number)
            await listener.wait(_LEASE / 4)
    return None


async def _owed(hub: Hub, tx: Tx) -> dict[str, Notification | None] | None:
    """Each target's next notification. Empty if none is owed; None if another server sends them."""
    tx.watch("pushes")
    if not (newest := await tx.one(NEWEST_UNSENT)):
        return {}
    if not await hub.holds(tx, "pushes", _LEASE):
        return None
    owed = {
        url: await tx.first(NEXT_FOR_TARGET, target=f"%{fingerprint(url)}%")
        for url in await targets(hub, tx)
    }
    waiting = [notification.oldest for notification in owed.values() if notification]
    await tx.run(SETTLE_NOTIFICATIONS, before=min(waiting, default=newest + 1))
    return owed if waiting else {}


async def _send(hub: Hub, account: int, url: str, notification: Notification) -> bool:
    body = notification.body
    if (public_url := hub.config().server.public_url) and notification.item:
        body += f"\n{public_url.rstrip('/')}/threads/{notification.item}"
    # A target may hang, so it must not take a thread from the shared pool that saves outcomes.
    own = anyio.CapacityLimiter(1)
    sent = await run_sync(
        notify, url, notification.title, body, abandon_on_cancel=True, limiter=own
    )

    async def record(tx: Tx) -> None:
        if not sent:
            return await tx.run(COUNT_FAILURE, id=notification.id)
        reached = json.loads(await tx.one(TARGETS_REACHED, id=notification.id))
        await tx.run(
            SET_TARGETS_REACHED,
            id=notification.id,
            reached=json.dumps([*reached, fingerprint(url)]),
        )

    await hub.db.transact(account, record)
    return sent
