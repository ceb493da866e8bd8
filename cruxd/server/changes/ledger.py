"""The ledger: each action of the coordinator, recorded in the transaction that takes it."""

from cruxd.server.changes.queries import ADD_LEDGER_ENTRY, LEDGER_ENTRY, LIVE_LEDGER
from cruxd.server.store import Tx
from cruxd.system.text import one_line


async def thread_of(tx: Tx, key: str) -> int | None:
    """The thread that the key's action concerned, or None if that action has not been taken."""
    return await tx.first(LEDGER_ENTRY, key=key)


async def enter(tx: Tx, key: str, item: int, action: str, rule: str, outcome: str) -> None:
    line = one_line(outcome, 200)
    await tx.run(ADD_LEDGER_ENTRY, key=key, item=item, action=action, rule=rule, outcome=line)


async def of_live_changes(tx: Tx) -> dict[str, float]:
    return {row.key: row.at for row in await tx.all(LIVE_LEDGER)}
