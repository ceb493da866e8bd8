"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.contract.outcome import Outcome
from cruxd.protocol.threads.routes import State
from cruxd.protocol.web.routes import TimelineRun
from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class Session:
    """A browser's session or, while `signed_in` is false, a link that nobody has used."""

    signed_in: bool
    expires_at: float


@dataclass(frozen=True)
class EndingCount:
    ending: str
    runs: int
    usd: float
    estimated_usd: float
    unpriced: int


@dataclass(frozen=True)
class StateCount:
    state: str
    runs: int


@dataclass(frozen=True)
class Backlog:
    """How many needs wait for an answer, and how many notifications wait to be sent."""

    needs: int
    pushes: int


@dataclass(frozen=True)
class ThreadSum:
    """A thread, with the last of its ended runs that was not a review."""

    item: int
    project: str
    title: str
    state: State
    updated_at: float
    open_run: str | None
    cost_usd: float | None
    estimated: int  # This many of its runs have a cost that is an estimate.
    unpriced: int
    ended_at: float | None
    outcome: Outcome | None
    report: str | None


_SQL = SqlFile.beside(__file__)

ADD_LINK = _SQL.statement("add_link")
USE_LINK = _SQL.statement("use_link")
GET_SESSION = _SQL.query("get_session", int)  # the session's account
END_SESSION = _SQL.statement("end_session")
END_ALL_SESSIONS = _SQL.query("end_all_sessions", Session)
FORGET_EXPIRED_SESSIONS = _SQL.statement("forget_expired_sessions")
ENDED_RUNS = _SQL.query("ended_runs", TimelineRun)
COUNT_ENDINGS = _SQL.query("count_endings", EndingCount)
COUNT_OPEN_RUNS = _SQL.query("count_open_runs", StateCount)
LATELY_UPDATED = _SQL.query("lately_updated", int)
SUM_UP_THREADS = _SQL.query("sum_up_threads", ThreadSum)
BACKLOG = _SQL.query("backlog", Backlog)
