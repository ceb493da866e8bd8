"""Shows the hosts to their users, who may pause, drain and forget them."""

from typing import Never

from cruxd.protocol.hosts.operations import Drain, ForgetHost, Hosts, Pause
from cruxd.protocol.hosts.routes import (
    Drained,
    Forgotten,
    HostState,
    ListedHold,
    ListedHost,
    Paused,
)
from cruxd.server.hosts import cli_gate, hosts, start_gate
from cruxd.server.hosts.cli_gate import Hold
from cruxd.server.hosts.hosts import Host
from cruxd.server.hosts.queries import FORGET_HOST, LOAD_BY_HOST, WITHDRAW_OFFERS, Load
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.runs.queries import OPEN_RUNS
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal


async def list_hosts(
    tx: Tx, caller: Caller, op: Hosts
) -> list[ListedHost] | Pending[list[ListedHost]]:
    load = {row.host: row for row in await tx.all(LOAD_BY_HOST)}
    rows = [
        _describe(host, load.get(host.id, Load(host.id)), await _holds(tx, host), tx.now)
        for host in (await hosts.everyone(tx)).values()
        if op.host in (None, host.name, host.id)
    ]
    busy = [row["id"] for row in rows if row["runs"]]
    for host in busy:
        tx.watch(f"host:{host}")
    return Pending(rows) if busy else rows


async def _holds(tx: Tx, host: Host) -> list[ListedHold]:
    """All that holds the host's starts for more than a moment."""
    if not (offer := host.offer):
        return []
    holds: list[tuple[str | None, Hold | None]] = [
        (None, start_gate.hold(host.gate, offer.limits, tx.now)),
        *((cli, cli_gate.hold(g, cli, offer.limits, tx.now)) for cli, g in host.gate.clis.items()),
        *(
            (None, start_gate.project_hold(host.gate, slug, offer.limits, tx.now))
            for slug in host.gate.projects
        ),
    ]
    if await hosts.over_cap(tx, offer):
        # A day and a half from midnight is in tomorrow, even if the clocks change.
        wait = hosts.midnight(hosts.midnight(tx.now) + 36 * 3600) - tx.now
        holds.append((None, Hold("limits.unattended_usd_per_day is spent", wait, releasable=False)))
    return [
        {
            "cli": cli,
            "reason": hold.reason,
            "until": hold.seconds and tx.now + hold.seconds,
            "releasable": hold.releasable,
        }
        for cli, hold in holds
        if hold and hold.reason != start_gate.SPACING
    ]


def _describe(host: Host, load: Load, holds: list[ListedHold], now: float) -> ListedHost:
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
        "runs": load.runs,
        "workers": load.workers,
        "seen_at": now - host.silent_for,
        "holds": holds,
        "logged_out": [cli for cli, gate in host.gate.clis.items() if gate.incident == "auth"],
        "windows": host.windows,
    }


def _condition(host: Host, load: Load, now: float) -> tuple[HostState, str | None]:
    if not host.offer:
        return "foreground", "its daemon has never asked for work"
    if host.unreachable:
        return "unreachable", None
    if host.gate.drained:
        return "draining" if load.runs else "drained", None
    if host.offer.trouble:
        return "held", host.offer.trouble
    offer, gate = host.offer, host.gate
    full = 0 < offer.limits.max_workers <= load.workers
    if (hold := start_gate.hold(gate, offer.limits, now)) and (gate.paused or not full):
        return "held", hold.why
    holds = {cli: cli_gate.hold(gate.of(cli), cli, offer.limits, now) for cli in offer.clis}
    own = {slug: start_gate.project_hold(gate, slug, offer.limits, now) for slug in offer.projects}
    why = "; ".join(hold.why for hold in (*holds.values(), *own.values()) if hold) or None
    if why and all(own[slug] or holds.get(cli) for slug in own for cli in offer.order(slug)):
        return "held", why
    return "full" if full else "ready", why


async def _named(tx: Tx, name: str | None) -> list[Host] | Pending[Never]:
    """The hosts of that name or id, or all. If none matches, it waits, as one may be starting."""
    tx.watch("hosts")
    fleet = (await hosts.everyone(tx)).values()
    names = ", ".join(host.name for host in fleet) or "none yet"
    return [host for host in fleet if name in (None, host.name, host.id)] or Pending(
        Refusal(f"No such host has connected. The hosts are: {names}.", "not_found")
    )


async def _set_gate(tx: Tx, host: Host, state: start_gate.StartGate) -> None:
    host.gate = state
    await hosts.save(tx, host)
    tx.ring(f"host:{host.id}")
    tx.ring("hosts")


async def pause(tx: Tx, caller: Caller, op: Pause) -> Paused | Pending[Never]:
    if isinstance(chosen := await _named(tx, op.host), Pending):
        return chosen
    for host in chosen:
        released = start_gate.released(host.gate, host.offer.limits if host.offer else None)
        await _set_gate(tx, host, host.gate.changed(paused=True) if op.paused else released)
    return {
        "paused": op.paused,
        "hosts": [host.name for host in chosen],
        "drained": [host.name for host in chosen if host.gate.drained],
    }


async def drain(tx: Tx, caller: Caller, op: Drain) -> Drained | Pending[Never]:
    if isinstance(chosen := await _named(tx, op.host), Pending):
        return chosen
    for host in chosen:
        await _set_gate(tx, host, host.gate.changed(drained=op.drained))
    return {"drained": op.drained, "hosts": [host.name for host in chosen]}


async def forget(tx: Tx, caller: Caller, op: ForgetHost) -> Forgotten | Pending[Never]:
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
        for run in await tx.all(OPEN_RUNS, started=False, item=None)
        if any(host.id in (run.host, run.pinned) for host in gone)
    ]
    if bound:
        which = ", ".join(f"#{run.item}" if run.item else run.actor for run in bound)
        raise Refusal(
            f"{op.host} has open runs: {which}.\n"
            "End each with `cruxd cancel ITEM --abandon --note WHY`.",
            "run_open",
        )
    for host in gone:
        await tx.run(WITHDRAW_OFFERS, host=host.id)
        await tx.run(FORGET_HOST, id=host.id)
    tx.ring("hosts")
    return {"forgotten": [host.id for host in gone]}


HANDLERS: list[Handler] = [list_hosts, pause, drain, forget]
