"""Changes within a transaction: loading them as facts, and noting their progress."""

import json
from collections import defaultdict
from collections.abc import Iterable

from cruxd.protocol.changes.facts import COORDINATOR, Change, Claim, Evidence, Fact, GateName
from cruxd.protocol.changes.operations import ChangeRow
from cruxd.server.changes.policy import gates, wording
from cruxd.server.changes.queries import (
    ADVANCE_CHANGE,
    EDIT_CHANGE,
    SELECT_CHANGES,
    SELECT_EVIDENCE,
    TOUCH_CHANGE,
    WITHDRAW_NEEDS,
)
from cruxd.server.hub import Caller
from cruxd.server.store import Row, Tx
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

TOPIC = "coordinator"  # wakes the tick
QUIET = "gates"  # the topic of events that show on a thread, and wake no lead


class Stored(Change):
    """With the bookkeeping that no rule needs."""

    host: str | None
    reviewing: str | None
    look_asked: int
    look_seen: int
    look_due: int
    looked_at: float


async def _select(
    tx: Tx, *, live: bool = False, item: int | None = None, slug: str | None = None
) -> list[Stored]:
    if not (rows := await tx.all(SELECT_CHANGES, live=live, item=item, slug=slug)):
        return []
    evidence = defaultdict(list)
    for row in await tx.all(SELECT_EVIDENCE, live=live, item=item, slug=slug):
        evidence[row["item"]].append(Evidence.model_validate_json(row["record"]))
    return [_change(row, evidence[row["item"]]) for row in rows]


def _change(row: Row, evidence: list[Evidence]) -> Stored:
    return Stored.model_validate(
        row
        | {key: json.loads(row[key]) for key in ("gates", "tasks")}
        | {"claim": Claim.model_validate(row) if row["agent"] else None, "evidence": evidence}
        | {"stale": bool(row["branch"]) and row["look_seen"] < row["look_due"]}
    )


async def live(tx: Tx) -> list[Stored]:
    return await _select(tx, live=True)


async def load(tx: Tx, item: int) -> Stored:
    [change] = await _select(tx, item=item)
    return change


async def named(tx: Tx, slug: str) -> Stored | None:
    return next(iter(await _select(tx, slug=slug)), None)


async def find(tx: Tx, slug: str, caller: Caller, *, closed_too: bool = False) -> Stored:
    change = await named(tx, slug)
    if not change:
        raise Refusal(f"There is no change {slug}. `crux board` shows the open ones.", "not_found")
    if caller.project not in (None, change.project):
        raise Refusal(
            f"{slug} belongs to {change.project}, and not to {caller.project}.", "forbidden"
        )
    if not (change.live or closed_too):
        raise Refusal(f"{slug} is closed. `crux accept {change.item} --reopen` opens it again.")
    return change


def as_json(facts: Iterable[Fact]) -> str:
    return json.dumps([fact.model_dump() for fact in facts])


async def edit(tx: Tx, change: Change, **fields: object) -> None:
    change = change.model_copy(update=fields)
    await tx.run(
        EDIT_CHANGE,
        item=change.item,
        role=change.role,
        ready=change.ready,
        gates=as_json(change.gates),
        tasks=as_json(change.tasks),
    )
    tx.ring(TOPIC)
    tx.ring("events")


async def touch(tx: Tx, item: int) -> None:
    """Its worktree may have changed. No rule acts on it until its host has looked again."""
    await tx.run(TOUCH_CHANGE, item=item)
    tx.ring(TOPIC)


async def advance(tx: Tx, item: int) -> Stored:
    """Notes progress, which ends a stall, and with it any decision that the stall had raised."""
    await tx.run(ADVANCE_CHANGE, item=item)
    withdrawn = await tx.all(WITHDRAW_NEEDS, item=item, actor=COORDINATOR)
    thread, change = await threads.load(tx, item), await load(tx, item)
    if withdrawn and not thread.closed:
        thread.move("answer")
    await restate(tx, thread, change)
    return change


async def restate(tx: Tx, thread: threads.Thread, change: Change) -> None:
    """Saves the thread, with the gate's state as its status line unless that is in use."""
    if not (thread.closed or thread.run or thread.open_needs):
        thread.status = one_line(wording.state(change), 200)
    await threads.save(tx, thread)
    tx.ring(TOPIC)
    tx.ring("events")


def require(change: Change, before: GateName | None, what: str) -> None:
    """Fails closed: refuses, and lists the evidence that is missing."""
    if lacking := gates.missing(change, before):
        listed = "".join(f"\n  {gate.name}: {gate.summary}" for gate in lacking)
        trouble = f"\n{change.trouble}" if change.trouble else ""
        raise Refusal(f"{wording.name(change)} cannot be {what}. It lacks:{listed}{trouble}")


def row(change: Change) -> ChangeRow:
    gate = gates.current(change)
    shown = {key: getattr(change, key) for key in ChangeRow.model_fields if hasattr(change, key)}
    return ChangeRow.model_validate(
        shown
        | {
            "open": change.live,
            "agent": change.claim and change.claim.agent,
            "gate": gate and gate.name,
            "waits_on": gate and gate.waits_on,
            "next": change.trouble or (gate.summary if gate else wording.state(change)),
            "gates": gates.standings(change),
        }
    )


async def reply(tx: Tx, item: int) -> Row:
    return row(await load(tx, item)).model_dump(mode="json")
