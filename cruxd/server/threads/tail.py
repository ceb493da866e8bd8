"""The tail of events, and the list of projects, which shows who is tailing each."""

from cruxd.contract.lead_brief import name_of
from cruxd.protocol.threads.operations import Projects, Tail
from cruxd.protocol.threads.routes import Events, LeadHost, Project, Tailer
from cruxd.server.hosts import hosts
from cruxd.server.hub import Caller, Handler, Pending
from cruxd.server.leads.members import native_state
from cruxd.server.leads.queries import MEMBERS
from cruxd.server.store import Tx
from cruxd.server.threads.queries import (
    ALL_PROJECTS,
    EVENTS_AFTER,
    FIRST_EVENT_OF_OPEN_THREADS,
    LATEST_EVENT,
    MARK_PRESENT,
    PRESENCE,
    ProjectRow,
)

_GRACE = 15  # A tail has this many seconds between two polls before it counts as away.


async def tail(tx: Tx, caller: Caller, op: Tail) -> Events | Pending[Events]:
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
    latest = await tx.one(LATEST_EVENT)
    if cursor > latest:  # The cursor is from another database.
        return {"events": [], "cursor": await _first_cursor(tx, project, now=False)}
    # The cursor moves past the events that were filtered out, or every poll would read them again.
    return Pending({"events": [], "cursor": latest}, then=op.model_copy(update={"after": latest}))


async def _first_cursor(tx: Tx, project: str | None, *, now: bool) -> int:
    first = 0 if now else await tx.one(FIRST_EVENT_OF_OPEN_THREADS, project=project)
    return first - 1 if first else await tx.one(LATEST_EVENT)


async def projects(tx: Tx, caller: Caller, op: Projects) -> list[Project]:
    fleet = await hosts.everyone(tx)
    members = {member.name: member for member in await tx.all(MEMBERS, name=None)}
    presence = await tx.all(PRESENCE)

    def describe(row: ProjectRow) -> Project:
        crew = [
            name
            for name, member in members.items()
            if member.kind == "crew" and member.project == row.slug
        ]
        tails = [
            Tailer(actor=t.actor, host=t.host, seen_at=t.seen_at, present=t.until > tx.now)
            for t in presence
            if t.project == row.slug and t.actor not in crew
        ]
        if (lead := members.get(name_of(row.slug))) and lead.native:
            host = fleet.get(lead.host or "")
            state = native_state(lead, fleet)
            native = LeadHost(host=lead.host, host_name=host.name if host else None)
        else:
            present = any(tailer["present"] for tailer in tails)
            state, native = "tailing" if present else "away" if tails else "none", None
        return Project(
            slug=row.slug,
            open=row.open,
            hosts=[h.name for h in fleet.values() if h.offer and row.slug in h.offer.projects],
            crew=crew,
            tails=tails,
            lead=state,
            native=native,
        )

    return [describe(row) for row in await tx.all(ALL_PROJECTS)]


HANDLERS: list[Handler] = [tail, projects]
