"""Tells `gc` which threads and runs are finished."""

from cruxd.protocol.branches.garbage import FinishedAmong, OpenAmong
from cruxd.protocol.branches.routes import Finished
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.queries import CLOSED_AMONG, FINISHED_RUNS_AMONG, OPEN_AMONG
from cruxd.server.store import Tx
from cruxd.server.store.sql import as_keys


async def finished_among(tx: Tx, caller: Caller, op: FinishedAmong) -> Finished:
    still_open = await tx.all(OPEN_AMONG, items=as_keys(op.items))
    closed = await tx.all(CLOSED_AMONG, items=as_keys(op.items))
    return {
        "open": still_open,
        "closed": [
            {"item": row.id, "state": row.state, "host": row.host, "base": row.base}
            for row in closed
            if row.id not in still_open
        ],
        "runs": await tx.all(FINISHED_RUNS_AMONG, runs=as_keys(op.runs)),
    }


async def open_among(tx: Tx, caller: Caller, op: OpenAmong) -> list[int]:
    return await tx.all(OPEN_AMONG, items=as_keys(op.items))


HANDLERS: list[Handler] = [finished_among, open_among]
