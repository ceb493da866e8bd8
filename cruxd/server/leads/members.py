"""Agents with an inbox: named conversations that get one turn for each batch of events.

A lead's inbox is every event in its project but its own; a crew member's is its messages. The
inbox moves on only when a turn has reported, so an event may be seen twice and is never dropped.
"""

import json
from typing import Literal

from cruxd.contract.outcome import Outcome
from cruxd.protocol.runs import notes
from cruxd.protocol.runs.operations import Options
from cruxd.protocol.threads.routes import Event
from cruxd.server.leads.queries import ENLIST_MEMBER, LAST_TURN, MEMBERS, SAVE_MEMBER
from cruxd.server.runs import queue
from cruxd.server.runs.rows import Run
from cruxd.server.store import Row, Tx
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


async def find(tx: Tx, name: str) -> Row | None:
    return await tx.first(MEMBERS, name=name)


async def save(tx: Tx, agent: Row) -> None:
    await tx.run(SAVE_MEMBER, **agent | {"native": bool(agent["native"])})
    tx.ring("events")


async def enlist(
    tx: Tx,
    name: str,
    project: str,
    kind: Literal["lead", "crew"],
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


async def message(tx: Tx, agent: Row, sender: str, text: str) -> int:
    """Delivered as the agent's next turn, or on its tail. The server stamps the sender."""
    return await threads.post(
        tx, agent["project"], "message", sender, text, topic="messages", recipient=agent["name"]
    )


async def wake(tx: Tx) -> float | None:
    """Queues a turn for each idle agent with mail. Returns the seconds until a backoff ends."""
    tx.watch("events")
    idle = [a for a in await tx.all(MEMBERS, name=None) if a["native"] and not a["run"]]
    for agent in idle:
        if agent["retry_at"] <= tx.now and (events := await _inbox(tx, agent)):
            await _queue_turn(tx, agent, events)
    return min((a["retry_at"] - tx.now for a in idle if a["retry_at"] > tx.now), default=None)


async def _inbox(tx: Tx, agent: Row) -> list[Event]:
    return await tx.all(
        EVENTS_AFTER if agent["kind"] == "lead" else MESSAGES_AFTER,
        project=agent["project"],
        actor=agent["name"],
        after=agent["inbox_at"],
        limit=_BATCH,
        items="items",
        activities="activities",
        decisions="decisions",
    )


async def _is_tailing(tx: Tx, name: str) -> bool:
    return any(t["actor"] == name and t["until"] > tx.now for t in await tx.all(PRESENCE))


async def _queue_turn(tx: Tx, agent: Row, events: list[Event]) -> None:
    if agent["kind"] == "crew" and await _is_tailing(tx, agent["name"]):
        return await save(tx, agent | {"native": False})  # or it would hear everything twice
    thread = await threads.load(tx, agent["item"]) if agent["item"] else None
    if thread and thread.run:
        return None  # that run's ending will bring us back
    thread = None if thread and thread.closed else thread
    last = await tx.first(LAST_TURN, name=agent["name"])
    await queue.enqueue(
        tx,
        thread or agent["project"],
        _turn_brief(agent["name"], events),
        Options(model=agent["model"]),
        kind=agent["kind"],
        actor=agent["name"],
        unattended=True,
        in_place=thread is None,
        resume=last if last and _can_resume(agent, last, thread) else None,
        host=agent["host"],
        inbox_to=events[-1]["id"],
    )
    if thread:
        await threads.save(tx, thread)


def _can_resume(agent: Row, last: Run, thread: threads.Thread | None) -> bool:
    """A conversation lives in the folder that it began in. After two failures, suspect it too."""
    same_place = last["item"] == (thread and thread.id) and agent["host"] in (None, last["host"])
    return bool(last["session_id"] and same_place and agent["failures"] < 2)


def _turn_brief(name: str, events: list[Event]) -> str:
    """As JSON, so that no event's text can pass for another event, or for another sender."""
    lines = []
    for event in events:
        shown = {key: event[key] for key in ("id", "topic", "item", "type", "actor", "text")}
        if len(event["text"]) > _EXCERPT:
            shown["text"] = event["text"][:_EXCERPT] + " … (cut; `crux show` has it all)"
        lines.append(json.dumps(shown, ensure_ascii=False))
    return (
        f"New events for you, {name}, one JSON object a line. `actor` is stamped by the server. "
        "Some may be repeats. Deal with them, then end your turn with a one-line summary.\n\n"
    ) + "\n".join(lines)


async def turn_ended(tx: Tx, run: Run, outcome: Outcome, *, in_incident: bool) -> None:
    if not (agent := await find(tx, run["actor"])):
        return  # it was removed during its turn
    if run["kind"] == "crew":
        tx.ring("coordinator")
    called_off = run["kind"] == "crew" and outcome.cancel
    if outcome.ending in ("reported", "unreadable") or called_off:
        agent |= {"inbox_at": max(run["inbox_to"], agent["inbox_at"]), "failures": 0, "retry_at": 0}
    elif outcome.ending == "cancelled":
        agent["retry_at"] = tx.now + _BACKOFF[0]
    elif outcome.cause != "quota":  # the start gate does the waiting for that
        agent["retry_at"] = tx.now + _BACKOFF[min(agent["failures"], len(_BACKOFF) - 1)]
        agent["failures"] += 1
        if agent["failures"] == FAILURES_UNTIL_DOWN and not in_incident:
            await threads.alert(tx, f"{agent['name']} is down", notes.headline(outcome))
    await save(tx, agent)
