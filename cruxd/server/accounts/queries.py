"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.protocol.accounts.routes import Role
from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class Account:
    id: int
    name: str
    silence_minutes: int
    silence_reap: bool
    silence_notify: bool
    push_urls: list[str]


@dataclass(frozen=True)
class Bearer:
    """What a token proves about whoever holds it. An agent's token is bound to one `actor`."""

    account: int
    role: Role
    actor: str | None = None
    project: str | None = None
    item: int | None = None
    run: str | None = None


_SQL = SqlFile.beside(__file__)

ALL_ACCOUNTS = _SQL.query("all_accounts", Account)
TOKEN_IDS = _SQL.query("token_ids", str)
GET_ACCOUNT = _SQL.query("get_account", Account)
ACCOUNT_NAMED = _SQL.query("account_named", int)
ADD_ACCOUNT = _SQL.query("add_account", int)
SET_SILENCE = _SQL.statement("set_silence")
SET_PUSH_URLS = _SQL.statement("set_push_urls")
ADD_TOKEN = _SQL.statement("add_token")
REVOKE_TOKENS = _SQL.query("revoke_tokens", str)
TOKEN_BEARER = _SQL.query("token_bearer", Bearer)
NAME_OF_AGENT = _SQL.query("name_of_agent", str)
KEPT_REPLY = _SQL.query("kept_reply", str)
KEEP_REPLY = _SQL.statement("keep_reply")
FORGET_REPLIES = _SQL.statement("forget_replies")
HOLD_LEASE = _SQL.query("hold_lease", str)
ANYTHING_PENDING = _SQL.query("anything_pending", int)
