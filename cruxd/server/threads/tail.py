"""The tail, and the projects with the presence that it gives their leads."""

from typing import Any

from cruxd.contract.lead_brief import name_of
from cruxd.protocol.threads.operations import Projects, Tail
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.leads.handlers import native_state
from cruxd.server.leads.queries import MEMBERS
from cruxd.server.store import Row, Tx
from cruxd.server.threads.queries import (
    ALL_PROJECTS,
    EVENTS_AFTER,
    FIRST_EVENT_OF_OPEN_THREADS,
    LATEST_EVENT,
    MARK_PRESENT,
    PRESENCE,
)

_GRACE = 15  # for a tail to come back between two polls


async def tail(tx: Tx, caller: Caller, op: Tail) -> dict[str, Any] | Pending[Any]:
    project, actor = caller.project or op.project, caller.actor or op.actor
    tx.watch(f"events:{project}" if project else "events")
    if actor:
        until = tx.now + op.wait + _GRACE
        await tx.run(
            MARK_PRESENT,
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
        EVENTS_AFTER,
        project=project,
        actor=actor,
        after=cursor,
        limit=50,
        **{t: t if t in op.topics else "" for t in ("items", "activities", "decisions")},
    )
    if events:
        return {"events": events, "cursor": events[-1]["id"]}
    latest = (await tx.one(LATEST_EVENT))["id"]
    if cursor > latest:  # it is from another database
        return {"events": [], "cursor": await _first_cursor(tx, project, now=False)}
    # The cursor passes what was filtered out, or every poll would read all of that again.
    return Pending({"events": [], "cursor": latest}, then=op.model_copy(update={"after": latest}))


async def _first_cursor(tx: Tx, project: str | None, *, now: bool) -> int:
    first = None if now else (await tx.one(FIRST_EVENT_OF_OPEN_THREADS, project=project))["id"]
    return int(first - 1 if first else (await tx.one(LATEST_EVENT))["id"])


async def projects(tx: Tx, caller: Caller, op: Projects) -> list[Row]:
    fleet = await hosts.everyone(tx)
    roster = {agent["name"]: agent for agent in await tx.all(MEMBERS, name=None)}
    crew = [agent for agent in roster.values() if agent["kind"] == "crew"]
    tails = await tx.all(PRESENCE)
    rows = await tx.all(ALL_PROJECTS)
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


HANDLERS: list[Handler] = [tail, projects]
