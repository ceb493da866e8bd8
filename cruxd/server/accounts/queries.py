"""The queries in queries.sql, and the values that their rows become."""

from cruxd.server.store import Row, SqlFile

_SQL = SqlFile.beside(__file__)

ALL_ACCOUNTS = _SQL.query("all_accounts", Row)
TOKEN_IDS = _SQL.query("token_ids", Row)
GET_ACCOUNT = _SQL.query("get_account", Row)
ACCOUNT_NAMED = _SQL.query("account_named", Row)
ADD_ACCOUNT = _SQL.query("add_account", Row)
SET_SILENCE = _SQL.statement("set_silence")
SET_PUSH_URLS = _SQL.statement("set_push_urls")
ADD_TOKEN = _SQL.statement("add_token")
REVOKE_TOKENS = _SQL.query("revoke_tokens", Row)
TOKEN_BEARER = _SQL.query("token_bearer", Row)
NAME_OF_AGENT = _SQL.query("name_of_agent", str)
KEPT_REPLY = _SQL.query("kept_reply", Row)
KEEP_REPLY = _SQL.statement("keep_reply")
FORGET_REPLIES = _SQL.statement("forget_replies")
HOLD_LEASE = _SQL.query("hold_lease", Row)
ANYTHING_PENDING = _SQL.query("anything_pending", Row)
