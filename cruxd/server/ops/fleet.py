"""Shows the hosts to their users, who may pause, drain and forget them."""

from cruxd.protocol.fleet import Drain, ForgetHost, Hosts
from cruxd.protocol.runs import Pause
from cruxd.server import gate, hosts
from cruxd.server.hosts import Host
from cruxd.server.hub import Caller, Pending, handles
from cruxd.server.store import Row, Tx
from cruxd.system.errors import Refusal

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
        "drained": host.gate.drained,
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
    if host.gate.drained:
        return "draining" if load["runs"] else "drained", None
    if host.offer.trouble:
        return "held", host.offer.trouble
    if not host.gate.closed and 0 < host.offer.limits.max_workers <= load["workers"]:
        return "full", None
    if hold := gate.hold(host.gate, host.offer.limits, now):
        return "held", hold.why
    return "ready", None


async def _named(tx: Tx, name: str | None) -> list[Host] | Pending:
    """Every host, if there is no name. Pending, for one that is just starting, if there is none."""
    tx.watch("hosts")
    fleet = (await hosts.everyone(tx)).values()
    names = ", ".join(host.name for host in fleet) or "none yet"
    return [host for host in fleet if name in (None, host.name, host.id)] or Pending(
        Refusal(f"No such host has connected. The hosts are: {names}.", 404)
    )


async def _set_gate(tx: Tx, host: Host, state: gate.Gate) -> None:
    host.gate = state
    await hosts.save(tx, host)
    tx.ring(f"host:{host.id}")
    tx.ring("hosts")


@handles
async def pause(tx: Tx, caller: Caller, op: Pause) -> Row | Pending:
    if isinstance(chosen := await _named(tx, op.host), Pending):
        return chosen
    for host in chosen:
        state = host.gate if op.paused else host.gate.opened()
        await _set_gate(tx, host, state.changed(paused=op.paused))
    return {
        "paused": op.paused,
        "hosts": [host.name for host in chosen],
        "drained": [host.name for host in chosen if host.gate.drained],
    }


@handles
async def drain(tx: Tx, caller: Caller, op: Drain) -> Row | Pending:
    if isinstance(chosen := await _named(tx, op.host), Pending):
        return chosen
    for host in chosen:
        await _set_gate(tx, host, host.gate.changed(drained=op.drained))
    return {"drained": op.drained, "hosts": [host.name for host in chosen]}


@handles
async def forget(tx: Tx, caller: Caller, op: ForgetHost) -> Row | Pending:
    if isinstance(chosen := await _named(tx, op.host), Pending):
        return chosen
    # A machine that was set up afresh has its old name and a new id. Only the old one is gone.
    if not (gone := [host for host in chosen if host.unreachable]):
        raise Refusal(
            f"{op.host} was heard from in the last {hosts.UNREACHABLE_AFTER} s. "
            "Stop its daemon first, or drain it."
        )
    bound = [
        run
        for run in await tx.all("runs.open", started=False, item=None)
        if any(host.id in (run["host"], run["pinned"]) for host in gone)
    ]
    if bound:
        which = ", ".join(f"#{run['item']}" if run["item"] else run["actor"] for run in bound)
        raise Refusal(
            f"{op.host} has open runs: {which}.\n"
            "End each with `cruxd cancel ITEM --abandon --note WHY`."
        )
    for host in gone:
        await tx.run("hosts.withdraw_offers", host=host.id)
        await tx.run("hosts.forget", id=host.id)
    tx.ring("hosts")
    return {"forgotten": [host.id for host in gone]}
