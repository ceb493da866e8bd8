"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.schedules.operations import Attempt
from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class Schedule:
    name: str
    cron: str
    timezone: str
    next_at: float | None
    fired_at: float | None
    item: int | None
    spawn: Spawn
    attempts: tuple[Attempt, ...]


_SQL = SqlFile.beside(__file__)

ADD_SCHEDULE = _SQL.query("add_schedule", Schedule)
SELECT_SCHEDULES = _SQL.query("select_schedules", Schedule)
SET_NEXT_TIME = _SQL.query("set_next_time", Schedule)
MARK_FIRED = _SQL.statement("mark_fired")
REMOVE_SCHEDULE = _SQL.statement("remove_schedule")
KEEP_FOR_SCHEDULE = _SQL.query("keep_for_schedule", str)
RELEASE_FROM_SCHEDULE = _SQL.statement("release_from_schedule")
