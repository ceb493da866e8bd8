"""The tail, and the projects with the presence that it gives their leads."""

from typing import Any

from cruxd.protocol.threads import Projects, Tail
from cruxd.server import agents, hosts
from cruxd.server.hub import Caller, Pending, handles
from cruxd.server.store import Row, Tx

_GRACE = 15  # for a tail to come back between two polls


@handles
async def tail(tx: Tx, caller: Caller, op: Tail) -> dict[str, Any] | Pending:
    project, actor = caller.project or op.project, caller.actor or op.actor
    tx.watch(f"events:{project}" if project else "events")
    if actor:
        until = tx.now + op.wait + _GRACE
        await tx.run(
            "events.present",
            project=project or "",
            actor=actor,
            host=op.host,
            until=until,
            stale=until - _GRACE / 2,
        )
    cursor = op.after
    if not isinstance(cursor, int):
        return {"events": [], "cursor": await _first_cursor(tx, project, now=cursor == "now")}
    events = await tx.all(
        "events.after",
        project=project,
        actor=actor,
        after=cursor,
        limit=50,
        **{t: t if t in op.topics else "" for t in ("items", "activities", "decisions")},
    )
    if events:
        return {"events": events, "cursor": events[-1]["id"]}
    if cursor > (await tx.one("events.latest"))["id"]:  # it is from another database
        return {"events": [], "cursor": await _first_cursor(tx, project, now=False)}
    return Pending({"events": [], "cursor": cursor})


async def _first_cursor(tx: Tx, project: str | None, *, now: bool) -> int:
    first = None if now else (await tx.one("events.first_of_open_threads", project=project))["id"]
    return int(first - 1 if first else (await tx.one("events.latest"))["id"])


@handles
async def projects(tx: Tx, caller: Caller, op: Projects) -> list[Row]:
    fleet = (await hosts.everyone(tx)).values()
    native = {a["name"]: a for a in await tx.all("agents.all", name=None) if a["native"]}
    tails = await tx.all("events.presence")
    rows = await tx.all("threads.projects")
    for row in rows:
        slug = row["slug"]
        seen = [tail for tail in tails if tail["project"] == slug]
        row["hosts"] = [host.name for host in fleet if host.offer and slug in host.offer.projects]
        row["tails"] = [
            {"actor": tail["actor"], "host": tail["host"], "seen_at": tail["seen_at"]}
            | {"present": tail["until"] > tx.now}
            for tail in seen
        ]
        row["lead"] = _presence(native.get(f"lead-{slug}"), row["tails"])
    return rows


def _presence(native: Row | None, tails: list[Row]) -> str:
    if native and native["failures"] >= agents.FAILURES_UNTIL_DOWN:
        return "down"
    if native:
        return "busy" if native["run"] else "idle"
    if any(tail["present"] for tail in tails):
        return "tailing"
    return "away" if tails else "none"
