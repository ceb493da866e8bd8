"""Leaves the choice among siblings to the owner, and carries it out once one is merged."""

from cruxd.server.siblings import records
from cruxd.server.store import Tx
from cruxd.server.threads import closing, threads
from cruxd.server.threads.threads import Thread


async def left_to_owner(tx: Tx, thread: Thread) -> str | None:
    """Dropping all the others is also a choice, after which the last one is like any thread."""
    others = [await threads.load(tx, item) for item in await records.of(tx, thread.id)]
    if rivals := [other.id for other in others if other.state != "dropped"]:
        return f"Choose between it and {records.named(rivals)}, with `cruxd merge ITEM`."
    return None


async def drop_the_others(tx: Tx, thread: Thread, actor: str) -> None:
    for item in await records.of(tx, thread.id):
        other = await threads.load(tx, item)
        if not (other.closed or other.merged):
            why = f"its sibling #{thread.id} was merged"
            await closing.close(tx, other, actor, note=f"Dropped, as {why}.", status=why, drop=True)
