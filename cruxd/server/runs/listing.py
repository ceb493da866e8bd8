"""Lists the open runs."""

from cruxd.protocol.runs.live import Live
from cruxd.protocol.runs.operations import Ps
from cruxd.protocol.runs.routes import ListedRun
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.queries import (
    OPEN_RUNS,
)
from cruxd.server.runs.rows import OpenRun
from cruxd.server.runs.wait_reasons import WaitReasons
from cruxd.server.store import Tx


async def ps(tx: Tx, caller: Caller, op: Ps) -> list[ListedRun]:
    # Why one run waits depends on the started runs, and on none of the other queued ones.
    runs = await tx.all(OPEN_RUNS, started=op.item is not None, item=op.item)
    fleet = await hosts.everyone(tx)
    running = [run for run in runs if run.state != "queued"]
    capped = set()
    if any(run.unattended and run.state == "queued" for run in runs):
        capped = {h.id for h in fleet.values() if h.offer and await hosts.over_cap(tx, h.offer)}
    reasons = WaitReasons(fleet, running, capped, tx.now)
    return [
        _listed(run, fleet, reasons, tx.now)
        for run in runs
        if caller.project in (None, run.project) and op.item in (None, run.item)
    ]


def _listed(
    run: OpenRun, fleet: dict[str, hosts.Host], reasons: WaitReasons, now: float
) -> ListedRun:
    assert run.state != "ended"
    live, host = run.live or Live(), fleet.get(run.host or "")
    windows = (w for each in ([host] if host else fleet.values()) for w in each.windows)
    row: ListedRun = {
        "item": run.item,
        "project": run.project,
        "kind": run.kind,
        "cli": run.cli,
        "actor": run.actor,
        "pid": run.pid,
        "title": run.title,
        "status": run.status,
        "run": run.id,
        "state": run.state,
        "host": host.name if host else None,
        "why": None if host else reasons.of(run),
        "seconds": now - (run.started_at or run.created_at),
        "model": live.model or run.options.model,
        "cost_usd": live.cost_usd,
        "estimated": live.estimated,
        "doing": live.doing,
        "lingering": live.lingering,
        "unheard": run.unheard,
        "windows": [window for window in windows if run.cli in (None, window["cli"])],
    }
    if host and (host.unreachable or run.cancel):
        row["state"] = "unreachable" if host.unreachable else "stopping"
    return row


HANDLERS: list[Handler] = [ps]
