"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class Notification:
    """The next notification that one target is owed."""

    id: int
    item: int | None
    title: str
    body: str
    reached: tuple[str, ...]  # These are fingerprints of whole URLs, and of single recipients.
    oldest: int  # This is the lowest id among all that the target is owed.


_SQL = SqlFile.beside(__file__)

ADD_NOTIFICATION = _SQL.statement("add_notification")
NEWEST_UNSENT = _SQL.query("newest_unsent", int)
NEXT_FOR_TARGET = _SQL.query("next_for_target", Notification)
COUNT_FAILURE = _SQL.statement("count_failure")
TARGETS_REACHED = _SQL.query("targets_reached", str)
SET_TARGETS_REACHED = _SQL.statement("set_targets_reached")
SETTLE_NOTIFICATIONS = _SQL.statement("settle_notifications")
