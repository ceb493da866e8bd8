"""The queries in queries.sql, and the values that their rows become."""

from cruxd.server.runs.rows import Run
from cruxd.server.store import Row, SqlFile

_SQL = SqlFile.beside(__file__)

REVOKE_LEAD_TOKENS = _SQL.statement("revoke_lead_tokens")
FORGET_PRESENCE = _SQL.statement("forget_presence")
EVENT_BEYOND = _SQL.query("event_beyond", Row)
OPEN_THREADS = _SQL.query("open_threads", Row)
MEMBERS = _SQL.query("members", Row)
ENLIST_MEMBER = _SQL.statement("enlist_member")
SAVE_MEMBER = _SQL.statement("save_member")
LAST_TURN = _SQL.query("last_turn", Run)
REMOVE_MEMBER = _SQL.statement("remove_member")
