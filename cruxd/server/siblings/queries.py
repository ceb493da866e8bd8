"""The queries in queries.sql, each with the type of its rows."""

from dataclasses import dataclass

from cruxd.server.store import SqlFile


@dataclass
class Pair:
    item: int
    sibling: int


_SQL = SqlFile.beside(__file__)

ADD_SIBLING = _SQL.statement("add_sibling")
SIBLINGS_AMONG = _SQL.query("siblings_among", Pair)
