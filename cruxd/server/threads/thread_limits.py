"""Bounds the threads that agents open while no human speaks.

A thread allows its lead only so many spawns. Without this a lead could still go on for ever, by
opening a new thread for each report, or by routing one back and forth with another lead.
"""

from cruxd.server.store import Tx
from cruxd.server.threads.queries import COUNT_FILED_THREAD, FILED_THREADS, FORGET_FILED_THREADS
from cruxd.system.errors import Refusal

UNHEARD = 20


async def count(tx: Tx, project: str) -> None:
    if await tx.one(COUNT_FILED_THREAD, project=project) > UNHEARD:
        raise Refusal(
            f"Agents have filed {UNHEARD} threads in {project} since a human last spoke there.\n"
            "Ask for a decision on an open thread, with `crux need --item ITEM --kind decide`.",
            "needs_human",
        )


async def is_reached(tx: Tx, project: str) -> bool:
    return (await tx.first(FILED_THREADS, project=project) or 0) >= UNHEARD


async def human_spoke(tx: Tx, project: str) -> None:
    await tx.run(FORGET_FILED_THREADS, project=project)
