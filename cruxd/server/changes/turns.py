"""What the end of a run means for the change that it ran on."""

from cruxd.contract.outcome import Outcome
from cruxd.server.changes import changes, reviews
from cruxd.server.changes.queries import CLAIM_HEARTBEAT, STOP_LOOP
from cruxd.server.runs.rows import Run
from cruxd.server.store import Tx


async def ended(tx: Tx, run: Run, outcome: Outcome) -> None:
    assert run.item
    await changes.touch(tx, run.item)
    change = await changes.load(tx, run.item)
    claim = change.claim
    if run.kind == "review":
        await reviews.ended(tx, change, run, outcome)
    elif claim and claim.agent == run.actor and claim.claimed_at <= run.created_at:
        if outcome.ending in ("reported", "unreadable"):
            await tx.run(CLAIM_HEARTBEAT, item=change.item, turns=1)
        if outcome.cancel:  # whoever stopped this turn does not want another
            await tx.run(STOP_LOOP, item=change.item)
