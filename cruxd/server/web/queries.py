"""The queries in queries.sql, and the values that their rows become."""

from cruxd.server.store import Row, SqlFile

_SQL = SqlFile.beside(__file__)

ADD_LINK = _SQL.statement("add_link")
USE_LINK = _SQL.query("use_link", Row)
GET_SESSION = _SQL.query("get_session", Row)
END_SESSION = _SQL.statement("end_session")
END_ALL_SESSIONS = _SQL.query("end_all_sessions", Row)
FORGET_EXPIRED_SESSIONS = _SQL.statement("forget_expired_sessions")
ENDED_RUNS = _SQL.query("ended_runs", Row)
COUNT_ENDINGS = _SQL.query("count_endings", Row)
COUNT_OPEN_RUNS = _SQL.query("count_open_runs", Row)
BACKLOG = _SQL.query("backlog", Row)
