"""The queries in queries.sql, and the value that their rows become."""

from cruxd.protocol.sandbox.operations import Allowance
from cruxd.server.runs.rows import Run
from cruxd.server.store import SqlFile, Tx

_SQL = SqlFile.beside(__file__)

ALLOWANCE_OF = _SQL.query("allowance_of", str)
SET_ALLOWANCE = _SQL.statement("set_allowance")
LAST_ENDED_EDITOR = _SQL.query("last_ended_editor", Run)


async def allowance_of(tx: Tx, item: int) -> Allowance:
    return Allowance.model_validate_json(await tx.first(ALLOWANCE_OF, item=item) or "{}")
