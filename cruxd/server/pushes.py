"""Sends committed pushes through Apprise, and retries each target until it has them."""

import json
from functools import partial

import anyio
import structlog

from cruxd.server.hub import FIRST_ACCOUNT, Hub, digest
from cruxd.server.store import Row, Tx
from cruxd.server.store.database import Listener
from cruxd.system.notify import notify

log = structlog.get_logger()

_LEASE = 60
_BACKOFF = (2, 5, 15, 60, 300, 900)


async def send_due(hub: Hub, account: int, listener: Listener | None = None) -> float | None:
    """Returns the seconds until there is more to do."""

    async def take(tx: Tx) -> tuple[list[Row], list[str], float | None]:
        tx.watch("pushes")
        if not (unsent := await tx.all("pushes.unsent")):
            return [], [], None
        if not await hub.holds(tx, "pushes", _LEASE):
            return [], [], _LEASE / 4
        urls = json.loads((await tx.one("accounts.get"))["push_urls"])
        # One that is due beyond the longest backoff was stamped by a clock since set back.
        due = [push for push in unsent if not 0 < push["due_at"] - tx.now <= _BACKOFF[-1]]
        return due, urls, 0 if due else unsent[0]["due_at"] - tx.now

    due, urls, delay = await hub.db.transact(account, take, listener=listener)
    if account == FIRST_ACCOUNT:
        urls += hub.config().push.urls
    async with anyio.create_task_group() as tasks:
        for push in due:
            tasks.start_soon(_send, hub, push, set(urls))
    return delay


async def _send(hub: Hub, push: Row, urls: set[str]) -> None:
    body, reached = push["body"], set(json.loads(push["reached"]))
    if (public_url := hub.config().server.public_url) and push["item"]:
        body += f"\n{public_url.rstrip('/')}/threads/{push['item']}"

    async def to(url: str) -> None:
        send = partial(notify, url, push["title"], body)
        if await anyio.to_thread.run_sync(send, abandon_on_cancel=True):
            reached.add(digest(url))
        else:  # the rest of a URL is its secret
            log.warning("push_failed", item=push["item"], service=url.partition(":")[0][:20])

    async with anyio.create_task_group() as tasks:
        for url in urls:
            if digest(url) not in reached:
                tasks.start_soon(to, url)

    async def record(tx: Tx) -> None:
        sent = reached >= {digest(url) for url in urls}
        due_at = None if sent else tx.now + _BACKOFF[min(push["attempts"], len(_BACKOFF) - 1)]
        await tx.run("pushes.tried", id=push["id"], reached=json.dumps([*reached]), due_at=due_at)

    await hub.db.transact(push["account"], record)
