"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.protocol.changes.facts import Gate, Task
from cruxd.protocol.changes.routes import LedgerEntry
from cruxd.server.checks.queries import EvidenceRow
from cruxd.server.leads.queries import MemberRow
from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class ChangeRow:
    """A change with its thread and its claim. `Change` and `Stored` explain the fields."""

    item: int
    slug: str
    project: str
    title: str
    role: str | None
    ready: bool
    live: bool
    gates: tuple[Gate, ...]
    tasks: tuple[Task, ...]
    host: str | None
    branch: str | None
    workdir: str | None
    base: str | None
    head: str | None
    has_worktree: bool
    unsaved: str | None
    trouble: str | None
    look_asked: int
    look_seen: int
    look_due: int
    looked_at: float
    touched_at: float
    progress: int
    progress_at: float
    run: str | None
    blocked: bool
    # The remaining fields are those of the claim. They are None if nobody holds the change.
    agent: str | None
    claimed_at: float | None
    heartbeat_at: float | None
    acknowledged: bool | None
    turns: int | None
    looping: bool | None
    told: int | None


@dataclass
class RosterRow(MemberRow):
    claim: str | None  # the slug of the change that it holds
    mail: bool  # a message is waiting in its inbox


@dataclass(frozen=True)
class GrantRow:
    project: str
    lead: str
    spawn: bool
    granted_at: float
    until: float | None


@dataclass(frozen=True)
class LedgerKey:
    key: str
    at: float


_SQL = SqlFile.beside(__file__)

ADD_CHANGE = _SQL.statement("add_change")
SELECT_CHANGES = _SQL.query("select_changes", ChangeRow)
EDIT_CHANGE = _SQL.statement("edit_change")
SET_HOLDER = _SQL.statement("set_holder")
OWNERS_HOLD = _SQL.query("owners_hold", int)
SET_LIVE = _SQL.statement("set_live")
ADVANCE_CHANGE = _SQL.statement("advance_change")
TOUCH_CHANGE = _SQL.statement("touch_change")
ASK_LOOK = _SQL.query("ask_look", int)
TAKE_LOOK = _SQL.query("take_look", int)
SET_TROUBLE = _SQL.statement("set_trouble")
SELECT_EVIDENCE = _SQL.query("select_evidence", EvidenceRow)
ADD_CLAIM = _SQL.statement("add_claim")
RELEASE_CLAIM = _SQL.statement("release_claim")
CLAIM_HEARTBEAT = _SQL.statement("claim_heartbeat")
STOP_LOOP = _SQL.statement("stop_loop")
MARK_TOLD = _SQL.statement("mark_told")
ROSTER = _SQL.query("roster", RosterRow)
ALL_GRANTS = _SQL.query("all_grants", GrantRow)
GIVE_GRANT = _SQL.statement("give_grant")
REVOKE_GRANT = _SQL.statement("revoke_grant")
LEDGER_ENTRY = _SQL.query("ledger_entry", int)
ADD_LEDGER_ENTRY = _SQL.statement("add_ledger_entry")
LIVE_LEDGER = _SQL.query("live_ledger", LedgerKey)
LEDGER_OF = _SQL.query("ledger_of", LedgerEntry)
WITHDRAW_NEEDS = _SQL.query("withdraw_needs", int)
