"""The tail, and the projects with the presence that it gives their leads."""

from typing import Any

from cruxd.protocol.threads import Projects, Tail
from cruxd.server import hosts
from cruxd.server.hub import Caller, Pending, handles
from cruxd.server.ops.leads import native_state
from cruxd.server.store import Row, Tx
from cruxd.swarm.brief import name_of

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
    latest = (await tx.one("events.latest"))["id"]
    if cursor > latest:  # it is from another database
        return {"events": [], "cursor": await _first_cursor(tx, project, now=False)}
    # The cursor passes what was filtered out, or every poll would read all of that again.
    return Pending({"events": [], "cursor": latest}, then=op.model_copy(update={"after": latest}))


async def _first_cursor(tx: Tx, project: str | None, *, now: bool) -> int:
    first = None if now else (await tx.one("events.first_of_open_threads", project=project))["id"]
    return int(first - 1 if first else (await tx.one("events.latest"))["id"])


@handles
async def projects(tx: Tx, caller: Caller, op: Projects) -> list[Row]:
    fleet = await hosts.everyone(tx)
    roster = {agent["name"]: agent for agent in await tx.all("agents.all", name=None)}
    crew = [agent for agent in roster.values() if agent["kind"] == "crew"]
    tails = await tx.all("events.presence")
    rows = await tx.all("threads.projects")
    for row in rows:
        slug = row["slug"]
        row["hosts"] = [h.name for h in fleet.values() if h.offer and slug in h.offer.projects]
        row["crew"] = [agent["name"] for agent in crew if agent["project"] == slug]
        row["tails"] = [
            {"actor": tail["actor"], "host": tail["host"], "seen_at": tail["seen_at"]}
            | {"present": tail["until"] > tx.now}
            for tail in tails
            if tail["project"] == slug and tail["actor"] not in row["crew"]
        ]
        row |= _lead(roster.get(name_of(slug)), row["tails"], fleet)
    return rows


def _lead(agent: Row | None, tails: list[Row], fleet: dict[str, hosts.Host]) -> Row:
    if agent and agent["native"]:
        host = fleet.get(agent["host"])
        native = {"host": agent["host"], "host_name": host and host.name}
        return {"lead": native_state(agent, fleet), "native": native}
    present = any(tail["present"] for tail in tails)
    return {"lead": "tailing" if present else "away" if tails else "none", "native": None}
