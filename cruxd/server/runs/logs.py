"""A worker's logs, which are on its host."""

from cruxd.protocol.runs.logs import Logs, Place, ReadLogs
from cruxd.protocol.runs.routes import LogPage
from cruxd.server.hosts import errands
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.runs.queries import LATEST_RUN
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal


async def logs(tx: Tx, caller: Caller, op: Logs) -> LogPage | Pending[LogPage]:
    await threads.load(tx, op.item, caller)
    place = Place.of(op.cursor) if op.cursor else None
    run = await tx.first(LATEST_RUN, item=op.item, id=place.run if place else op.run)
    if not run:
        raise Refusal(
            f"#{op.item} has had no such run. `cruxd spawn {op.item}` starts one.", "not_found"
        )
    place, ended = place or Place(run=run.id), run.state == "ended"
    if run.host:
        details = ReadLogs(
            place=place, hold=op.hold, resumed=bool(run.resume_run), ended=ended, full=op.full
        )
        return await errands.ask(tx, op.errand, run.host, details)
    nothing = place.page([], ended=ended)
    if ended or not op.hold:
        return nothing
    tx.watch("runs")
    tx.watch(f"ended:{op.item}")
    return Pending(nothing, recheck=op.hold, then=op.model_copy(update={"hold": 0}))


HANDLERS: list[Handler] = [logs]
