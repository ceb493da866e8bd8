"""The queries in queries.sql, and the values that their rows become."""

from cruxd.server.store import Row, SqlFile

_SQL = SqlFile.beside(__file__)

ADD_NOTIFICATION = _SQL.statement("add_notification")
NEWEST_UNSENT = _SQL.query("newest_unsent", Row)
NEXT_FOR_TARGET = _SQL.query("next_for_target", Row)
COUNT_FAILURE = _SQL.statement("count_failure")
TARGETS_REACHED = _SQL.query("targets_reached", Row)
SET_TARGETS_REACHED = _SQL.statement("set_targets_reached")
SETTLE_NOTIFICATIONS = _SQL.statement("settle_notifications")
