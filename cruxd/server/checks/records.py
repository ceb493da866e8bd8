"""Loads and saves threads' checks, and turns them into replies."""

from collections.abc import Iterable

from cruxd.protocol.checks.errands import Neighbour, Subject
from cruxd.protocol.checks.evidence import Evidence, latest_in
from cruxd.protocol.checks.routes import Checks, ChecksInFull
from cruxd.server.checks import standing
from cruxd.server.checks.queries import (
    CHECKS_AMONG,
    EVIDENCE_OF,
    EXPECT_CHECKS,
    SAVE_CHECKS,
    UNMERGED_BRANCHES,
)
from cruxd.server.checks.standing import Record
from cruxd.server.reactions.queries import FOLLOW_THREAD
from cruxd.server.store import Tx
from cruxd.server.store.sql import as_keys

ACTOR = "checks"  # the name under which a plain thread is told of its checks
REACTOR_NAME = "checks"
_NEIGHBOURS = 200


async def expect(tx: Tx, item: int) -> None:
    """Unsettles a thread's checks in the transaction that ends its run, so that none sees a gap."""
    await tx.run(EXPECT_CHECKS, item=item)
    await tx.run(FOLLOW_THREAD, item=item, reactor=REACTOR_NAME)


async def among(tx: Tx, items: Iterable[int]) -> dict[int, Record]:
    """The records of those of the threads that have a branch."""
    rows = await tx.all(CHECKS_AMONG, items=as_keys(wanted)) if (wanted := set(items)) else []
    return {row.item: row for row in rows}


async def find(tx: Tx, item: int) -> Record | None:
    """None if the thread has no branch, as after it has moved to another project."""
    return (await among(tx, [item])).get(item)


async def load(tx: Tx, item: int) -> Record:
    return (await among(tx, [item]))[item]


async def evidence_of(tx: Tx, item: int) -> list[Evidence]:
    return [row.record for row in await tx.all(EVIDENCE_OF, item=item)]


async def save(tx: Tx, record: Record) -> None:
    facts = record.facts
    facts.take_in(await evidence_of(tx, record.item))
    await tx.run(
        SAVE_CHECKS,
        item=record.item,
        stage=record.stage,
        errand=record.errand,
        reviewing=record.reviewing,
        unmerged=not facts.sight.merged_as and (facts.sight.has_work or not facts.sight.head),
        facts=facts.model_dump_json(exclude_defaults=True),
    )
    tx.ring(f"checks:{record.item}")
    tx.ring("events")


async def hold(tx: Tx, item: int, gate: str | None) -> None:
    """Notes the gate that keeps a change from being merged, so that it is not shown as ready."""
    record = await find(tx, item)
    if record and record.facts.held != gate:
        record.facts.held = gate
        await save(tx, record)


def subject(record: Record) -> Subject:
    return Subject(item=record.item, base=record.base, known=record.facts.sight)


async def neighbours(tx: Tx, project: str, *, every_drop: bool = False) -> tuple[Neighbour, ...]:
    """The project's latest unmerged threads. A merge must also know of all that were dropped."""
    items = await tx.all(UNMERGED_BRANCHES, project=project, dropped=None, limit=_NEIGHBOURS)
    if every_drop:
        items += await tx.all(UNMERGED_BRANCHES, project=project, dropped=True, limit=2**31)
    return tuple(
        Neighbour(item=r.item, base=r.base, head=r.facts.sight.head, dropped=r.state == "dropped")
        for r in (await among(tx, items)).values()
    )


async def of_many(tx: Tx, items: Iterable[int]) -> dict[int, Checks]:
    found = await among(tx, items)
    sights = [record.facts.sight for record in found.values()]
    linked = {item for sight in sights for item in (*sight.carries, *sight.clashes)}
    others = found | await among(tx, linked - found.keys())
    return {item: standing.checks(record, others) for item, record in found.items()}


async def of(tx: Tx, item: int) -> ChecksInFull | None:
    """A thread's checks, or None if it has no branch."""
    if not (checks := (await of_many(tx, [item])).get(item)):
        return None
    evidence = await evidence_of(tx, item)
    tested = standing.last_test(evidence, checks["head"])
    reviewed = latest_in(evidence, "review", checks["head"])
    return {
        **checks,
        "output": tested.detail if tested else "",
        "findings": (reviewed and reviewed.findings) or "",
    }
