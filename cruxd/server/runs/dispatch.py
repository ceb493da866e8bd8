"""Hands queued runs to hosts."""

from cruxd.protocol.hosts.polling import Assignment, Offer
from cruxd.protocol.runs.operations import Options
from cruxd.server.hosts import hosts, probes, start_gate
from cruxd.server.hosts.hosts import Host
from cruxd.server.hub import fingerprint, new_token
from cruxd.server.runs.queries import GET_RUN, HAND_OUT_RUN, NEXT_RUN, UP_FOR_GRABS
from cruxd.server.store import Row, Tx
from cruxd.server.threads import threads

_BATCH = 16


async def fill(
    tx: Tx, host: Host, offer: Offer, busy: int
) -> tuple[list[Assignment], float | None]:
    """What the host may start now, and the seconds until time alone would allow more."""
    limits = offer.limits
    handed: list[Assignment] = []
    capped = False
    while len(handed) < _BATCH and not offer.trouble:
        if hold := start_gate.hold(host.gate, limits, tx.now):
            return handed, hold.seconds
        full = 0 < limits.max_workers <= busy  # a lead never waits behind its own workers
        for project in offer.projects:
            tx.line_up(f"turns:{project}")
            if not full:
                tx.line_up(f"queue:{project}")
        run = await tx.first(NEXT_RUN, host=host.id, leads_only=full, capped=capped)
        if not run:
            if not handed:  # or a rollback would put runs back in a queue that passed for empty
                await _dismiss_lines(tx, host)
            break
        if run["unattended"] and await hosts.over_cap(tx, offer):
            capped = True
            await _announce_cap(tx, host, limits.unattended_usd_per_day)
            continue
        run = await probes.ahead_of(tx, host, run)
        checkout = run["would_use"] if run["in_place"] and run["kind"] != "lead" else None
        handed.append(await hand_out(tx, run, host.id, checkout))
        host.gate = start_gate.started(host.gate, limits, run["id"], tx.now)
        busy += run["kind"] != "lead"
    return handed, None


async def _dismiss_lines(tx: Tx, host: Host) -> None:
    """Spares the other hosts a look at those of this one's queues that are empty."""
    for queues in await tx.all(UP_FOR_GRABS, host=host.id):
        for queue in ("turns", "queue"):
            if not queues[queue]:
                tx.dismiss(f"{queue}:{queues['project']}")


async def _announce_cap(tx: Tx, host: Host, cap: float) -> None:
    today = hosts.midnight(tx.now)
    if all(other.gate.capped_on != today for other in (await hosts.everyone(tx)).values()):
        line = f"Runs that no human asked for have spent ${cap:g} today, and wait for tomorrow."
        await threads.alert(tx, "Daily cap reached", line)
        host.gate = host.gate.changed(capped_on=today)
        await hosts.save(tx, host)


async def hand_out(tx: Tx, run: Row, host: str, checkout: str | None) -> Assignment:
    before = await tx.one(GET_RUN, id=run["resume_run"]) if run["resume_run"] else {}
    thread = await threads.load(tx, run["item"]) if run["item"] else None
    token = new_token()
    await tx.run(
        HAND_OUT_RUN,
        id=run["id"],
        state="running" if run["foreground"] else "starting",
        host=host,
        checkout=checkout,
        token_hash=fingerprint(token),
        session_id=before.get("session_id"),
        spent=before.get("total_cost_usd"),
    )
    return Assignment(
        run=run["id"],
        kind=run["kind"],
        item=run["item"],
        project=run["project"],
        brief=run["brief"],
        token=token,
        options=Options.model_validate_json(run["options"]),
        in_place=run["in_place"],
        has_worktree=bool(thread and thread.branch),
        resume=before.get("session_id"),
        resume_run=run["resume_run"],
        spent=before.get("total_cost_usd") or 0,
    )
