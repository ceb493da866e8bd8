"""Keeps the runs that were queued `--after` a thread from building on work that has failed."""

from cruxd.server.checks import records
from cruxd.server.checks.queries import WAITING_THREADS, WITHDRAW_CHECKS_NEEDS
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.system.text import one_line


async def must_wait(tx: Tx, thread: Thread) -> bool:
    """Whether the thread's checks have failed. If so, each waiting thread asks the owner, once."""
    if not (record := (await records.among(tx, [thread.id])).get(thread.id)):
        return False
    opening = f"#{thread.id} has failed its checks"
    for item in await tx.all(WAITING_THREADS, item=thread.id):
        waiting = await threads.load(tx, item)
        if record.facts.failed and not (waiting.open_needs or waiting.closed or thread.closed):
            cause = (await records.of_many(tx, [thread.id]))[thread.id]["summary"]
            question = (
                f"{opening}, so this run has not started. {cause}\n\nIt starts by itself once "
                f"#{thread.id} passes. To build on it as it is, cancel this run and use "
                f"`cruxd spawn {item} --base {thread.branch}`."
            )
            await threads.raise_need(tx, waiting, "decide", question, records.ACTOR)
            waiting.status = one_line(f"needs you: {opening}")
            await threads.save(tx, waiting)
        elif not record.facts.failed:
            like = {"actor": records.ACTOR, "question": f"{opening}%"}
            if withdrawn := await tx.all(WITHDRAW_CHECKS_NEEDS, item=item, **like):
                waiting.open_needs -= len(withdrawn)
                waiting.move("answer")
                waiting.status = "queued"
                await threads.save(tx, waiting)
    return record.facts.failed
