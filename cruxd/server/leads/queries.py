"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass
from typing import TypedDict

from cruxd.protocol.changes.names import MemberKind
from cruxd.server.runs.rows import Run
from cruxd.server.store import SqlFile


@dataclass
class MemberRow:
    """A lead or a crew member: a row of `agents`, to change and then pass to `members.save`."""

    name: str
    project: str
    kind: MemberKind
    role: str | None
    model: str | None
    native: bool  # cruxd runs its turns
    host: str | None
    item: int | None  # the thread that its turns work on
    inbox_at: int  # the last event that it has dealt with
    failures: int  # how many turns in a row have died
    retry_at: float
    run: str | None  # its open turn


class OpenThread(TypedDict):
    """A thread, as a new lead is told of it."""

    id: int
    state: str
    text: str
    change: str | None


@dataclass(frozen=True)
class SentMessage:
    id: int
    actor: str
    at: float
    text: str


_SQL = SqlFile.beside(__file__)

REVOKE_LEAD_TOKENS = _SQL.statement("revoke_lead_tokens")
FORGET_PRESENCE = _SQL.statement("forget_presence")
EVENT_BEYOND = _SQL.query("event_beyond", int)
OPEN_THREADS = _SQL.query("open_threads", OpenThread)
MEMBERS = _SQL.query("members", MemberRow)
ENLIST_MEMBER = _SQL.statement("enlist_member")
SAVE_MEMBER = _SQL.statement("save_member")
LAST_TURN = _SQL.query("last_turn", Run)
REMOVE_MEMBER = _SQL.statement("remove_member")
LAST_MESSAGE = _SQL.query("last_message", SentMessage)
