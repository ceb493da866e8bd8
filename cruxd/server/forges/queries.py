"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.server.forges.rules import Record
from cruxd.server.store import SqlFile


@dataclass
class PullRow:
    item: int
    project: str
    host: str
    live: bool
    record: Record
    abandoned: bool = False  # Its thread has been closed, or moved to another project.


@dataclass(frozen=True)
class Report:
    run: str
    began: bool  # Its run began a conversation.
    report: str


@dataclass(frozen=True)
class Reading:
    """What came of reading an issue. It has an `item` and a `run` if it became a thread."""

    url: str
    number: int
    stamp: str | None
    status: str
    item: int | None
    project: str
    run: str | None
    errand: str


@dataclass
class Poll:
    host: str
    project: str
    due_at: float = 0
    errand: str | None = None
    trouble: str | None = None
    alerted: bool = False


_SQL = SqlFile.beside(__file__)

GET_PULL = _SQL.query("get_pull", PullRow)
LIVE_PULLS = _SQL.query("live_pulls", PullRow)
SAVE_PULL = _SQL.statement("save_pull")
LATEST_REPORTS = _SQL.query("latest_reports", Report)
LATEST_READING = _SQL.query("latest_reading", Reading)
READING_OF_THREAD = _SQL.query("reading_of_thread", Reading)
FORGET_REFUSED_READINGS = _SQL.statement("forget_refused_readings")
ADD_READING = _SQL.statement("add_reading")
ALL_POLLS = _SQL.query("all_polls", Poll)
GET_POLL = _SQL.query("get_poll", Poll)
SAVE_POLL = _SQL.statement("save_poll")
FORGET_POLL = _SQL.statement("forget_poll")
