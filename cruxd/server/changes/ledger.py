"""The record of what has been done, written in the transaction that does it."""

from cruxd.server.changes.queries import ADD_LEDGER_ENTRY, LEDGER_ENTRY, LIVE_LEDGER
from cruxd.server.store import Row, Tx
from cruxd.system.text import one_line


async def find(tx: Tx, key: str) -> Row | None:
    return await tx.first(LEDGER_ENTRY, key=key)


async def enter(tx: Tx, key: str, item: int, action: str, rule: str, outcome: str) -> None:
    line = one_line(outcome, 200)
    await tx.run(ADD_LEDGER_ENTRY, key=key, item=item, action=action, rule=rule, outcome=line)


async def of_live_changes(tx: Tx) -> dict[str, float]:
    return {row["key"]: row["at"] for row in await tx.all(LIVE_LEDGER)}
