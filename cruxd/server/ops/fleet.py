"""Shows the hosts to their users."""

from cruxd.protocol.fleet import Hosts
from cruxd.server import gate, hosts
from cruxd.server.hosts import Host
from cruxd.server.hub import Caller, Pending, handles
from cruxd.server.store import Row, Tx

_IDLE = {"runs": 0, "workers": 0}


@handles
async def list_hosts(tx: Tx, caller: Caller, op: Hosts) -> list[Row] | Pending:
    load = {row.pop("host"): row for row in await tx.all("hosts.load")}
    rows = [
        _describe(host, load.get(host.id, _IDLE), tx.now)
        for host in (await hosts.everyone(tx)).values()
        if op.host in (None, host.name, host.id)
    ]
    busy = [row["id"] for row in rows if row["runs"]]
    for host in busy:
        tx.watch(f"host:{host}")
    return Pending(rows) if busy else rows


def _describe(host: Host, load: Row, now: float) -> Row:
    state, why = _condition(host, load, now)
    return {
        "id": host.id,
        "name": host.name,
        "state": state,
        "why": why,
        "paused": host.gate.paused,
        "projects": sorted(host.offer.projects) if host.offer else [],
        "max_workers": host.offer.limits.max_workers if host.offer else None,
        **load,
        "seen_at": now - host.silent_for,
    }


def _condition(host: Host, load: Row, now: float) -> tuple[str, str | None]:
    if not host.offer:
        return "foreground", "its daemon has never asked for work"
    if host.unreachable:
        return "unreachable", None
    if host.gate.paused:
        return "draining" if load["runs"] else "drained", None
    if host.offer.trouble:
        return "held", host.offer.trouble
    if 0 < host.offer.limits.max_workers <= load["workers"]:
        return "full", None
    if hold := gate.hold(host.gate, host.offer.limits, now):
        return "held", hold.why
    return "ready", None
