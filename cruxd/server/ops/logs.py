"""A worker's logs, which are on its host."""

from typing import Any

from cruxd.protocol.logs import Logs, Place, ReadLogs
from cruxd.server import hosts, threads
from cruxd.server.hub import Caller, Pending, handles
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal


@handles
async def logs(tx: Tx, caller: Caller, op: Logs) -> Any:
    await threads.load(tx, op.item, caller)
    place = Place.of(op.cursor) if op.cursor else None
    run = await tx.first("runs.latest", item=op.item, id=place and place.run)
    if not run:
        raise Refusal(f"#{op.item} has had no such run. `cruxd spawn {op.item}` starts one.", 404)
    place, ended = place or Place(run=run["id"]), run["state"] == "ended"
    if run["host"]:
        details = ReadLogs(place=place, hold=op.hold, resumed=bool(run["resume_run"]), ended=ended)
        return await hosts.ask(tx, op.errand, run["host"], "logs", **details.model_dump())
    nothing = place.page([], ended=ended)
    if ended or not op.hold:
        return nothing
    tx.watch("runs")
    tx.watch(f"ended:{op.item}")
    return Pending(nothing, recheck=op.hold, then=op.model_copy(update={"hold": 0}))
