"""Sign-in links, and the figures behind the page's timeline and /metrics."""

from typing import get_args

from cruxd.contract.outcome import Ending
from cruxd.protocol.web.operations import Gauges, SignInLink, SignOutEverywhere, Timeline
from cruxd.protocol.web.routes import (
    EndingTotals,
    GaugeReadings,
    NewLink,
    SignedOut,
    TimelinePeriod,
    TimelineRun,
)
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler
from cruxd.server.runs.queries import OPEN_RUNS
from cruxd.server.store import Tx
from cruxd.server.threads.queries import ALL_PROJECTS
from cruxd.server.web import sessions
from cruxd.server.web.queries import BACKLOG, COUNT_ENDINGS, COUNT_OPEN_RUNS, ENDED_RUNS
from cruxd.system.errors import Refusal

_TIMELINE_RUNS = 300


async def sign_in_link(tx: Tx, caller: Caller, op: SignInLink) -> NewLink:
    return {"path": f"/sign-in/{await sessions.invite(tx)}", "expires_in": sessions.LINK_LIFE}


async def sign_out_everywhere(tx: Tx, caller: Caller, op: SignOutEverywhere) -> SignedOut:
    return {"signed_out": await sessions.end_all(tx, caller.account)}


async def _endings(tx: Tx, since: float, until: float) -> EndingTotals:
    rows = await tx.all(COUNT_ENDINGS, since=since, until=until)
    return {
        "endings": dict.fromkeys(get_args(Ending), 0) | {r.ending: r.runs for r in rows},
        "cost_usd": sum(row.usd for row in rows),
        "estimated_usd": sum(row.estimated_usd for row in rows),
        "unpriced": sum(row.unpriced for row in rows),
    }


async def timeline(tx: Tx, caller: Caller, op: Timeline) -> TimelinePeriod:
    until = tx.now if op.until is None else op.until
    since = until - op.hours * 3600 if op.since is None else op.since
    if not 1 <= until - since <= 169 * 3600:
        raise Refusal("The period must be between a second and seven days long.", "invalid")
    ended = await tx.all(ENDED_RUNS, since=since, until=until, limit=_TIMELINE_RUNS + 1)
    live = [
        TimelineRun(
            run=run.id,
            item=run.item,
            project=run.project,
            kind=run.kind,
            actor=run.actor,
            title=run.title,
            started_at=run.started_at,
            ended_at=None,
            ending=None,
            cost_usd=None,
            post=None,
        )
        for run in await tx.all(OPEN_RUNS, started=True, item=None)
        if run.started_at is not None and run.started_at <= until and since <= tx.now
    ]
    return {
        **await _endings(tx, since, until),
        "since": since,
        "until": until,
        "now": tx.now,
        "runs": sorted(ended[:_TIMELINE_RUNS] + live, key=lambda run: run["started_at"]),
        "older": len(ended) > _TIMELINE_RUNS,
    }


async def gauges(tx: Tx, caller: Caller, op: Gauges) -> GaugeReadings:
    states = {row.state: row.runs for row in await tx.all(COUNT_OPEN_RUNS)}
    fleet = (await hosts.everyone(tx)).values()
    backlog = await tx.one(BACKLOG)
    return {
        "needs": backlog.needs,
        "pushes": backlog.pushes,
        **await _endings(tx, tx.now - 86400, tx.now),
        "runs": {state: states.get(state, 0) for state in ("queued", "starting", "running")},
        "threads": {row.slug: row.open for row in await tx.all(ALL_PROJECTS)},
        "hosts": [
            {
                "id": host.id,
                "name": host.name,
                "up": not host.unreachable,
                "gate_closed": host.gate.closed,
            }
            for host in fleet
        ],
    }


HANDLERS: list[Handler] = [sign_in_link, sign_out_everywhere, timeline, gauges]
