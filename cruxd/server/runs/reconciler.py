"""Flags workers that have gone silent, in case their supervisor has died and cannot say so."""

from weakref import WeakKeyDictionary

from cruxd.protocol.runs.operations import Reconcile
from cruxd.protocol.runs.routes import SilentRun
from cruxd.server.accounts.queries import FORGET_REPLIES, GET_ACCOUNT
from cruxd.server.hosts.queries import FORGET_EXPIRED_ERRANDS
from cruxd.server.hub import Caller, Handler, Hub
from cruxd.server.runs import queue
from cruxd.server.runs.queries import FLAG_RUN, OPEN_RUNS
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.system.text import span

INTERVAL = 15 * 60
_STANDBY = 60
_SILENT = "nothing heard from the worker for"
# After an outage every worker looks silent, so hosts get this long to say how their runs ended.
_HEAD_START = 60
_UP_SINCE: WeakKeyDictionary[Hub, float] = WeakKeyDictionary()


def heard_from(thread: threads.Thread) -> None:
    """Undoes a flag of silence, so that a reaped worker which has spoken is watched again."""
    if thread.status and thread.status.startswith(_SILENT):
        thread.status = queue.RUNNING
    if not (thread.closed or thread.open_needs):
        thread.move("accept")


async def reconcile(tx: Tx, *, dry_run: bool = False) -> list[SilentRun]:
    account = await tx.one(GET_ACCOUNT)
    reap, notify = account.silence_reap, account.silence_notify
    flagged: list[SilentRun] = []
    for run in await tx.all(OPEN_RUNS, started=True, item=None):
        if run.flagged or not (run.item and run.heard_at and run.thread_state == "working"):
            continue
        if (silence := tx.now - run.heard_at) < account.silence_minutes * 60:
            continue
        flagged.append(
            {
                "item": run.item,
                "run": run.id,
                "silent_minutes": int(silence // 60),
                "actions": ["announce", *["reap"] * reap, *["notify"] * notify],
            }
        )
        if dry_run:
            continue
        thread = await threads.load(tx, run.item)
        thread.status = f"{_SILENT} {span(silence)}"
        text = (
            f"**Nothing has been heard from this worker for {span(silence)}.** It may still be "
            f"working. `cruxd logs {thread.id}` shows what it is doing; if its host is gone for "
            f"good, run `cruxd cancel {thread.id} --abandon --note WHY`."
        )
        await tx.run(FLAG_RUN, id=run.id)
        await threads.post(tx, thread, "silent", "reconciler", text, run=run.id)
        if reap:
            thread.move("rest")
        if notify:
            await threads.alert(tx, thread, thread.status)
        await threads.save(tx, thread)
    return flagged


async def duty(hub: Hub, tx: Tx) -> float:
    if 0 <= tx.now - _UP_SINCE.setdefault(hub, tx.now) < _HEAD_START:
        return _HEAD_START
    # The lease lapses when the next round is due, so a dead holder delays that by one wait.
    if not await hub.holds(tx, "reconciler", ttl=INTERVAL):
        return _STANDBY
    await reconcile(tx)
    await tx.run(FORGET_REPLIES, before=tx.now - 24 * 3600)
    await tx.run(FORGET_EXPIRED_ERRANDS, before=tx.now - 24 * 3600)
    return INTERVAL


async def on_request(tx: Tx, caller: Caller, op: Reconcile) -> list[SilentRun]:
    return await reconcile(tx, dry_run=op.dry_run)


HANDLERS: list[Handler] = [on_request]
