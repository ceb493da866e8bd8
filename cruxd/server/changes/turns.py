"""The reaction of a change to the end of one of its runs."""

from cruxd.contract.outcome import INTERRUPTED, Outcome
from cruxd.server.changes import changes
from cruxd.server.changes.queries import CLAIM_HEARTBEAT, STOP_LOOP
from cruxd.server.checks import flow
from cruxd.server.reactions.reactions import Reactor
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx


async def _ended(tx: Tx, run: Run, outcome: Outcome) -> None:
    assert run.item
    await changes.touch(tx, run.item)
    change = await changes.load(tx, run.item)
    claim = change.claim
    if claim and claim.agent == run.actor and claim.claimed_at <= run.created_at:
        if outcome.ending in ("reported", "unreadable"):
            await tx.run(CLAIM_HEARTBEAT, item=change.item, turns=1)
        if outcome.cancel and outcome.cancel.note != INTERRUPTED:
            # Whoever stopped this turn does not want another.
            await tx.run(STOP_LOOP, item=change.item)


REACTOR = Reactor("changes", _ended)


async def behind_on(tx: Tx) -> set[int]:
    """The threads with an ending that has yet to count, for their claim or for their evidence."""
    return await REACTOR.behind_on(tx) | await flow.REACTOR.behind_on(tx)


async def up_to_date(tx: Tx, item: int) -> changes.Stored:
    """Loads a change for a request that acts on its evidence.

    A reviewer may have ended a moment ago, and its verdict must count before anything is decided.
    """
    await REACTOR.catch_up(tx, item)
    await flow.REACTOR.catch_up(tx, item)
    return await changes.load(tx, item)
