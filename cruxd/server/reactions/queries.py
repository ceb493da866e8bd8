"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class DueReaction:
    id: int
    item: int


_SQL = SqlFile.beside(__file__)

FOLLOW_THREAD = _SQL.statement("follow_thread")
ADD_REACTIONS = _SQL.query("add_reactions", str)
DUE_REACTIONS = _SQL.query("due_reactions", DueReaction)
TAKE_REACTION = _SQL.query("take_reaction", str)
