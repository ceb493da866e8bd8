"""The queries in queries.sql."""

from cruxd.server.store import SqlFile

_SQL = SqlFile.beside(__file__)

ADD_TAKEOVER = _SQL.statement("add_takeover")
TAKEOVER_ERRAND = _SQL.query("takeover_errand", str)
END_TAKEOVER = _SQL.query("end_takeover", str)
SET_TOTAL_COST = _SQL.statement("set_total_cost")
