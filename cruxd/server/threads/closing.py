"""Closes a thread, and stops whatever is still working on it."""

from cruxd.contract.outcome import Cancel
from cruxd.server.changes import changes, claims
from cruxd.server.messages import inbox
from cruxd.server.runs import dependants, endings
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import CLOSE_NEEDS
from cruxd.server.threads.threads import Thread


async def close(
    tx: Tx, thread: Thread, actor: str, *, note: str | None, status: str | None, drop: bool
) -> None:
    before = thread.state
    thread.move("drop" if drop else "done")
    if thread.state == before and not (note or status):
        return
    thread.status = status or thread.state
    await threads.save(tx, thread)
    await tx.run(CLOSE_NEEDS, item=thread.id)
    await inbox.hush(tx, thread.id)
    await threads.post(tx, thread, thread.state, actor, note or thread.status, topic="items")
    if run := await threads.open_run(tx, thread):
        cancel = Cancel(actor=actor, note=note or f"the thread is {thread.state}")
        await endings.stop(tx, run, cancel)
    else:
        thread.open_needs = 0
        await dependants.release(tx, thread)
        await endings.strand_dependants(tx, thread)
    if thread.change:
        await threads.set_live(tx, thread)
        change = await changes.load(tx, thread.id)
        await claims.release(tx, change, actor, f"it is {thread.state}", quiet=True)
