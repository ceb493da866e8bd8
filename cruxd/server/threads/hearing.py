"""What follows from the fact that a caller has spoken on a thread, whatever was said."""

from cruxd.server.hub import Caller
from cruxd.server.runs import reconciler
from cruxd.server.runs.queries import RUN_HEARD
from cruxd.server.store import Tx
from cruxd.server.threads import thread_limits
from cruxd.server.threads.threads import Thread


async def hear(tx: Tx, thread: Thread, caller: Caller) -> None:
    """A human's word resets the bounds on agents, and a worker's word shows that it is alive."""
    if caller.kind == "human":
        thread.human_spoke()
        await thread_limits.human_spoke(tx, thread.project)
    if caller.run and caller.run == thread.run:
        await tx.run(RUN_HEARD, id=caller.run)
        reconciler.heard_from(thread)
