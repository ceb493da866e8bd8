"""Changes within a transaction: loading them as facts, and noting their progress."""

import json
from collections import defaultdict
from collections.abc import Iterable

from cruxd.protocol.changes.facts import COORDINATOR, Change, Claim, Fact, Need
from cruxd.protocol.changes.names import GateName
from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.changes.policy import gates, wording
from cruxd.server.changes.queries import (
    ADVANCE_CHANGE,
    EDIT_CHANGE,
    SELECT_CHANGES,
    SELECT_EVIDENCE,
    SET_TROUBLE,
    TOUCH_CHANGE,
    WITHDRAW_NEEDS,
    ChangeRow,
)
from cruxd.server.checks import records
from cruxd.server.hub import Caller
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.queries import OPEN_NEEDS
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line

TOPIC = "coordinator"  # wakes the tick


class Stored(Change):
    """A change, with the bookkeeping that no rule needs.

    A look is one inspection of the worktree by its host. Looks are numbered, so that the server
    can tell whether an answer was asked for before or after the latest work.
    """

    host: str | None
    look_asked: int  # the last look that was asked for
    look_seen: int  # the last look that was answered
    look_due: int  # the first look that can show the latest work
    looked_at: float


async def _select(
    tx: Tx, *, live: bool = False, item: int | None = None, slug: str | None = None
) -> list[Stored]:
    if not (rows := await tx.all(SELECT_CHANGES, live=live, item=item, slug=slug)):
        return []
    evidence = defaultdict(list)
    for found in await tx.all(SELECT_EVIDENCE, live=live, item=item, slug=slug):
        evidence[found.item].append(found.record)
    return [_change(row, evidence[row.item]) for row in rows]


def _change(row: ChangeRow, evidence: list[Evidence]) -> Stored:
    claim = Claim.model_validate(vars(row)) if row.agent else None
    stale = bool(row.branch) and row.look_seen < row.look_due
    return Stored.model_validate(vars(row) | {"claim": claim, "evidence": evidence, "stale": stale})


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
        raise Refusal(f"There is no change {slug}. `cruxd board` shows the open ones.", "not_found")
    if caller.project not in (None, change.project):
        raise Refusal(
            f"{slug} belongs to {change.project}, and not to {caller.project}.", "forbidden"
        )
    if not (change.live or closed_too):
        raise Refusal(
            f"{slug} is closed. `cruxd accept {change.item} --reopen` opens it again.",
            "thread_closed",
        )
    return change


async def open_needs(tx: Tx, project: str | None) -> list[Need]:
    return [Need.model_validate(need) for need in await tx.all(OPEN_NEEDS, project=project)]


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
    """Notes that the worktree may have changed, so that rules wait for the host's next look."""
    await tx.run(TOUCH_CHANGE, item=item)
    tx.ring(TOPIC)


async def set_trouble(tx: Tx, change: Change, trouble: str | None) -> None:
    if trouble != change.trouble:
        await tx.run(SET_TROUBLE, item=change.item, trouble=trouble)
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
    """Saves the thread. Unless a run or a need has its status line, that shows the gate."""
    if not (thread.closed or thread.run or thread.open_needs):
        thread.status = one_line(wording.state(change), 200)
    await threads.save(tx, thread)
    lacking = next(iter(gates.missing(change, "merge")), None)
    await records.hold(tx, change.item, f"{lacking.name}: {lacking.summary}" if lacking else None)
    tx.ring(TOPIC)
    tx.ring("events")


def require(change: Change, before: GateName | None, what: str) -> None:
    """Refuses unless every gate before the given one has passed, and lists what is missing."""
    if lacking := gates.missing(change, before):
        listed = "".join(f"\n  {gate.name}: {gate.summary}" for gate in lacking)
        trouble = f"\n{change.trouble}" if change.trouble else ""
        raise Refusal(
            f"{wording.name(change)} cannot be {what}. It lacks:{listed}{trouble}", "gate_missing"
        )
