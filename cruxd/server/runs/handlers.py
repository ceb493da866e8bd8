"""Following a run that has been opened, and stopping it."""

from cruxd.contract.outcome import INTERRUPTED, Cancel
from cruxd.protocol.hosts.routes import Received
from cruxd.protocol.runs import notes
from cruxd.protocol.runs.live import Progress
from cruxd.protocol.runs.operations import Await, CancelRun
from cruxd.protocol.runs.routes import Awaited, Cancelling
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.messages import inbox
from cruxd.server.runs import endings, expiry, queue
from cruxd.server.runs.queries import (
    LATEST_RUN,
    RUN_PROGRESSED,
)
from cruxd.server.store import Tx
from cruxd.server.takeovers.queries import END_TAKEOVER, TAKEOVER_ERRAND
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal


async def progress(tx: Tx, caller: Caller, op: Progress) -> Received:
    if run := await tx.first(RUN_PROGRESSED, id=op.run, live=op.live.model_dump_json()):
        tx.ring("runs")
        await inbox.mark_heard(tx, run, op.heard)
    return {}


async def wait(tx: Tx, caller: Caller, op: Await) -> Awaited | Pending[Awaited]:
    tx.watch(f"ended:{op.item}")
    run = await tx.first(LATEST_RUN, item=op.item, id=op.run)
    if not run or caller.project:
        await threads.load(tx, op.item, caller)
    if not run:
        raise Refusal(
            f"#{op.item} has had no such run. `cruxd spawn {op.item}` starts one.", "not_found"
        )
    follow = op.follow or op.run is None
    interrupted = run.ending == "cancelled" and run.cancel and run.cancel.note == INTERRUPTED
    if follow and (interrupted or expiry.was_replaced(run)):
        run = await tx.one(LATEST_RUN, item=op.item, id=None)
    if run.state != "ended":
        # Keep to this run, as its ending may queue the thread's next run in the same commit.
        same_run = op.model_copy(update={"run": run.id, "follow": follow})
        return Pending({"item": op.item, "run": run.id, "ending": None}, then=same_run)
    return notes.with_note(queue.outcome_of(run))


async def cancel(tx: Tx, caller: Caller, op: CancelRun) -> Cancelling:
    thread = await threads.load(tx, op.item, caller)
    if op.run not in (None, thread.run):
        newer = " A newer run is open." * bool(thread.run)
        raise Refusal(f"That run of #{op.item} has ended, so nothing was cancelled.{newer}")
    if not (run := await threads.open_run(tx, thread)):
        raise Refusal(
            f"#{op.item} has no open run to cancel. `cruxd show {op.item}` shows its last."
        )
    if op.abandon and (errand := await tx.first(TAKEOVER_ERRAND, item=op.item)):
        await tx.run(END_TAKEOVER, item=op.item, errand=errand)  # Its host will never answer.
    await endings.stop(tx, run, Cancel(actor=caller.name, note=op.note), abandon=op.abandon)
    return {"item": op.item, "run": run.id}


HANDLERS: list[Handler] = [progress, wait, cancel]
