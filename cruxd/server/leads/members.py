"""Members (leads and crew) are conversations that get one turn for each batch of events.

A lead's inbox is every event in its project but its own; a crew member's is its messages. The
inbox moves on only when a turn has reported, so an event may be seen twice and is never dropped.
"""

import json

from cruxd.contract.outcome import INTERRUPTED, Outcome
from cruxd.protocol.changes.facts import COORDINATOR
from cruxd.protocol.changes.names import MemberKind
from cruxd.protocol.runs import notes
from cruxd.protocol.runs.operations import Options
from cruxd.protocol.threads.routes import Event
from cruxd.server.hosts.hosts import Host
from cruxd.server.leads.queries import (
    ENLIST_MEMBER,
    LAST_MESSAGE,
    LAST_TURN,
    MEMBERS,
    SAVE_MEMBER,
    MemberRow,
)
from cruxd.server.runs import queue
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import (
    ADD_PROJECT,
    EVENTS_AFTER,
    LATEST_EVENT,
    MESSAGES_AFTER,
    PRESENCE,
)

FAILURES_UNTIL_DOWN = 3
_BACKOFF = (5, 30, 300, 1800, 3600)
_BATCH = 50
_EXCERPT = 8000
_REPEATS_WITHIN = 600  # After this many seconds, the same words are a new message.


def native_state(lead: MemberRow, fleet: dict[str, Host]) -> str:
    if lead.failures >= FAILURES_UNTIL_DOWN:
        return "down"
    if lead.host in fleet and fleet[lead.host].unreachable:
        return "unreachable"
    return "busy" if lead.run else "idle"


async def find(tx: Tx, name: str) -> MemberRow | None:
    return await tx.first(MEMBERS, name=name)


async def save(tx: Tx, member: MemberRow) -> None:
    await tx.run(SAVE_MEMBER, **vars(member))
    tx.ring("events")


async def skip_mail(tx: Tx, member: MemberRow) -> None:
    """Moves the member's inbox past every event so far."""
    member.inbox_at = await tx.one(LATEST_EVENT)
    await save(tx, member)


async def enlist(
    tx: Tx,
    name: str,
    project: str,
    kind: MemberKind,
    *,
    native: bool = True,
    role: str | None = None,
    model: str | None = None,
    host: str | None = None,
) -> None:
    """A new agent's inbox starts now. One that was there before keeps its place."""
    await tx.run(ADD_PROJECT, slug=project)
    latest = await tx.one(LATEST_EVENT)
    await tx.run(
        ENLIST_MEMBER,
        name=name,
        project=project,
        kind=kind,
        role=role,
        model=model,
        native=native,
        host=host,
        inbox_at=latest,
    )
    tx.ring("events")


async def message(tx: Tx, project: str, name: str, sender: str, text: str) -> int:
    """Posts a message, which the member gets as its next turn or on its tail."""
    return await threads.post(
        tx, project, "message", sender, text, topic="messages", recipient=name
    )


async def repeated(tx: Tx, name: str, sender: str, text: str) -> int | None:
    """The member's last message, if it is this same one and is either on its way or just heard."""
    sent = await tx.first(LAST_MESSAGE, name=name, ignoring=COORDINATOR)
    if not sent or (sent.actor, sent.text) != (sender, text):
        return None
    recent, member = tx.now - sent.at < _REPEATS_WITHIN, await find(tx, name)
    if not (member and member.native):
        return sent.id if recent else None
    # A stop drops the member's mail, so a message that no turn has had may be sent again.
    turn = await tx.first(LAST_TURN, name=name)
    heard = turn and not turn.cancel and (turn.ended_at or tx.now) >= sent.at
    return sent.id if sent.id > member.inbox_at or (recent and heard) else None


async def wake(tx: Tx) -> float | None:
    """Queues a turn for each idle member with mail. Returns the seconds until a backoff ends."""
    tx.watch("events")
    idle = [m for m in await tx.all(MEMBERS, name=None) if m.native and not m.run]
    for member in idle:
        if member.retry_at <= tx.now and (events := await _inbox(tx, member)):
            await _queue_turn(tx, member, events)
    return min((m.retry_at - tx.now for m in idle if m.retry_at > tx.now), default=None)


async def _inbox(tx: Tx, member: MemberRow) -> list[Event]:
    return await tx.all(
        EVENTS_AFTER if member.kind == "lead" else MESSAGES_AFTER,
        project=member.project,
        actor=member.name,
        after=member.inbox_at,
        limit=_BATCH,
        items="items",
        activities="activities",
        decisions="decisions",
    )


async def _is_tailing(tx: Tx, name: str) -> bool:
    return any(t.actor == name and t.until > tx.now for t in await tx.all(PRESENCE))


async def _queue_turn(tx: Tx, member: MemberRow, events: list[Event]) -> None:
    if member.kind == "crew" and await _is_tailing(tx, member.name):
        member.native = False  # it reads its tail, so a turn would tell it everything twice
        return await save(tx, member)
    thread = await threads.load(tx, member.item) if member.item else None
    if thread and thread.run:
        return None  # the end of that run wakes this duty again
    thread = None if thread and thread.closed else thread
    last = await tx.first(LAST_TURN, name=member.name)
    await queue.enqueue(
        tx,
        thread or member.project,
        _turn_brief(member.name, events),
        Options(model=member.model),
        kind=member.kind,
        actor=member.name,
        unattended=True,
        in_place=thread is None,
        resume=last if last and _can_resume(member, last, thread) else None,
        host=member.host,
        inbox_to=events[-1]["id"],
    )
    if thread:
        await threads.save(tx, thread)


def _can_resume(member: MemberRow, last: Run, thread: threads.Thread | None) -> bool:
    """A conversation resumes only where it began, and not after two failed turns in a row."""
    same_place = last.item == (thread and thread.id) and member.host in (None, last.host)
    return bool(last.session_id and same_place and member.failures < 2)


def _turn_brief(name: str, events: list[Event]) -> str:
    """The events are JSON, so that no text in one can pass for another event or sender."""
    lines = []
    for event in events:
        shown = {key: event[key] for key in ("id", "topic", "item", "type", "actor", "text")}
        if event["change"]:
            shown["change"] = event["change"]
        if len(event["text"]) > _EXCERPT:
            shown["text"] = event["text"][:_EXCERPT] + " … (cut; `crux show` has it all)"
        lines.append(json.dumps(shown, ensure_ascii=False))
    return (
        f"New events for you, {name}, one JSON object a line. `actor` is stamped by the server. "
        "Some may be repeats. Deal with them, then end your turn with a one-line summary.\n\n"
    ) + "\n".join(lines)


async def turn_ended(tx: Tx, run: Run, outcome: Outcome, *, in_incident: bool) -> None:
    if not (member := await find(tx, run.actor)):
        return  # it was removed during its turn
    if run.kind == "crew":
        tx.ring("coordinator")
    interrupted = outcome.cancel and outcome.cancel.note == INTERRUPTED
    called_off = run.kind == "crew" and outcome.cancel and not interrupted
    if outcome.ending in ("reported", "unreadable") or called_off:
        member.inbox_at = max(run.inbox_to or 0, member.inbox_at)
        member.failures, member.retry_at = 0, 0
    elif outcome.ending == "cancelled":
        member.retry_at = 0 if interrupted else tx.now + _BACKOFF[0]
    elif outcome.cause != "quota":  # after a usage limit, the start gate delays the next turn
        member.retry_at = tx.now + _BACKOFF[min(member.failures, len(_BACKOFF) - 1)]
        member.failures += 1
        if member.failures == FAILURES_UNTIL_DOWN and not in_incident:
            await threads.alert(tx, f"{member.name} is down", notes.headline(outcome))
    await save(tx, member)
