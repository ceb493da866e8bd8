"""What the end of a run means for the change that it ran on."""

from cruxd.contract.outcome import Outcome
from cruxd.server.coordination import changes, reviews
from cruxd.server.store import Row, Tx


async def ended(tx: Tx, run: Row, outcome: Outcome) -> None:
    await changes.touch(tx, run["item"])
    change = await changes.load(tx, run["item"])
    claim = change.claim
    if run["kind"] == "review":
        await reviews.ended(tx, change, run, outcome)
    elif claim and claim.agent == run["actor"] and claim.claimed_at <= run["created_at"]:
        if outcome.ending in ("reported", "unreadable"):
            await tx.run("coordinator.beat", item=change.item, turns=1)
        if outcome.cancel:  # whoever stopped this turn does not want another
            await tx.run("coordinator.stop_loop", item=change.item)
