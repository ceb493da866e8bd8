"""Sends committed notifications through Apprise, and retries each target until it has them.

Every target goes at its own pace, in its own thread, so one that is dead or hangs delays no other.
"""

import json
from collections import defaultdict
from functools import partial

import anyio
import structlog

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
from cruxd.server.store.wakeups import Listener
from cruxd.system.blocking import in_own_thread
from cruxd.system.notify import Attempt, notify

log = structlog.get_logger()

_LEASE = 60
_BACKOFF = (1, 2, 5, 15, 60, 300)


async def targets(hub: Hub, tx: Tx) -> list[str]:
    """The account's Apprise URLs. Those in the server's `[push]` are for the first account only."""
    own = hub.config().push.urls if tx.account == FIRST_ACCOUNT else []
    return [*dict.fromkeys([*own, *(await tx.one(GET_ACCOUNT)).push_urls])]


class _Pace:
    """When one target may next be tried. A new notification does not wait for an older one."""

    def __init__(self) -> None:
        self.busy = False
        self._held_until = 0.0
        # For each notification: how often it has failed, and when it is next tried.
        self._failures: dict[int, tuple[int, float]] = {}

    def wait(self, notification: Notification) -> float:
        _, due = self._failures.get(notification.id, (0, 0))
        return max(due, self._held_until) - anyio.current_time()

    def failed(self, notification: Notification, retry_after: float) -> None:
        count, _ = self._failures.get(notification.id, (0, 0))
        pause = _BACKOFF[min(count, len(_BACKOFF) - 1)]
        self._failures[notification.id] = count + 1, anyio.current_time() + pause
        self._held_until = anyio.current_time() + retry_after


async def send_due(hub: Hub, account: int, listener: Listener) -> float | None:
    """Returns when every target has every notification, or when another server is sending them."""
    paces: defaultdict[str, _Pace] = defaultdict(_Pace)

    async def attend(url: str, notification: Notification, number: int) -> None:
        attempt = await _send(hub, account, url, notification)
        if not attempt.sent:  # A URL is a secret, so the log names the target by its number.
            cause = ", ".join(dict.fromkeys(attempt.causes))
            about = {"item": notification.item, "account": account, "target": number}
            log.warning("push_failed", **about, cause=cause)
            paces[url].failed(notification, attempt.retry_after)
        paces[url].busy = False
        listener.ring()

    async with anyio.create_task_group() as tasks:
        while True:
            # Note this before the read, or a target that finishes meanwhile gets a duplicate.
            busy = {url for url, pace in paces.items() if pace.busy}
            owed = await hub.db.transact(account, partial(_owed, hub), listener=listener)
            if owed is None:
                return _LEASE / 4
            if not owed:
                tasks.cancel_scope.cancel()  # Any task still running serves a removed target.
                break
            sleep = _LEASE / 4
            for number, (url, notification) in enumerate(owed.items(), 1):
                if not notification or url in busy:
                    continue
                if (wait := paces[url].wait(notification)) > 0:
                    sleep = min(sleep, wait)
                else:
                    paces[url].busy = True
                    tasks.start_soon(attend, url, notification, number)
            await listener.wait(sleep)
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


async def _send(hub: Hub, account: int, url: str, notification: Notification) -> Attempt:
    body, link = notification.body, None
    if public_url := hub.config().server.public_url:
        link = public_url.rstrip("/") + "/"
        if notification.item:
            link += f"threads/{notification.item}"
            body += f"\n{link}"
    send = partial(notify, url, notification.title, body, link, notification.reached)
    # A target may hang, so it must not take a thread from the shared pool that saves outcomes.
    attempt = await in_own_thread(send)
    # If one of a URL's recipients has it, the owner has been told, and a refusal can be let go.
    settled = attempt.sent or (attempt.refused and attempt.reached)

    async def record(tx: Tx) -> None:
        if not settled:
            await tx.run(COUNT_FAILURE, id=notification.id)
        reached = json.loads(await tx.one(TARGETS_REACHED, id=notification.id))
        reached += [fingerprint(url)] if settled else attempt.reached
        await tx.run(SET_TARGETS_REACHED, id=notification.id, reached=json.dumps(reached))

    await hub.db.transact(account, record)
    return attempt
