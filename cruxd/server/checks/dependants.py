"""Keeps a run that was queued `--after` a thread from building on failed work unasked."""

from cruxd.server.checks import records
from cruxd.server.checks.queries import ANSWERED_CHECKS_NEED, WITHDRAW_CHECKS_NEEDS
from cruxd.server.runs.queries import GET_RUN
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.threads import Thread
from cruxd.system.text import one_line


def _opening(item: int) -> str:
    return f"#{item} has failed its checks"


async def must_wait(tx: Tx, run_id: str, before: Thread) -> bool:
    """Whether `before` has failed its checks, and the owner has not said to start all the same.

    If so, the run's thread asks the owner, once.
    """
    if not (record := (await records.among(tx, [before.id])).get(before.id)):
        return False
    item, opening = (await tx.one(GET_RUN, id=run_id)).item, _opening(before.id)
    assert item
    waiting = await threads.load(tx, item)
    if not record.facts.failed:
        await withdraw(tx, waiting, before.id)
        return False
    if await tx.first(ANSWERED_CHECKS_NEED, item=item, run=run_id, question=f"{opening}%"):
        return False
    if not (waiting.open_needs or waiting.closed or before.closed):
        cause = (await records.of_many(tx, [before.id]))[before.id]["summary"]
        question = (
            f"{opening}, so this run has not started. {cause}\n\nAnswer to start it on that work "
            f"as it is. Otherwise it starts by itself once #{before.id} passes."
        )
        await threads.raise_need(tx, waiting, "decide", question, records.ACTOR, run_id)
        waiting.status = one_line(f"needs you: {opening}")
        await threads.save(tx, waiting)
    return True


async def withdraw(tx: Tx, waiting: Thread, before: int) -> None:
    """Takes back the question about the thread `before`, if it is still open."""
    like = {"actor": records.ACTOR, "question": f"{_opening(before)}%"}
    if withdrawn := await tx.all(WITHDRAW_CHECKS_NEEDS, item=waiting.id, **like):
        waiting.open_needs -= len(withdrawn)
        waiting.move("answer")
        waiting.status = "queued" if waiting.run else waiting.status
        await threads.save(tx, waiting)
