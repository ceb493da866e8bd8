"""The queries in queries.sql, and the values that their rows become."""

from dataclasses import dataclass

from cruxd.protocol.checks.evidence import Evidence
from cruxd.server.checks.standing import Record
from cruxd.server.store import SqlFile


@dataclass(frozen=True)
class EvidenceRow:
    item: int
    record: Evidence


_SQL = SqlFile.beside(__file__)

EXPECT_CHECKS = _SQL.statement("expect_checks")
SAVE_CHECKS = _SQL.statement("save_checks")
WATCH_BRANCH = _SQL.statement("watch_branch")
FORGET_CHECKS = _SQL.statement("forget_checks")
CHECKS_AMONG = _SQL.query("checks_among", Record)
WATCHED_BRANCHES = _SQL.query("watched_branches", int)
UNMERGED_BRANCHES = _SQL.query("unmerged_branches", int)
ADD_EVIDENCE = _SQL.statement("add_evidence")
EVIDENCE_OF = _SQL.query("evidence_of", EvidenceRow)
OWNERS_WORDS = _SQL.query("owners_words", str)
ANSWERED_CHECKS_NEED = _SQL.query("answered_checks_need", int)
WITHDRAW_CHECKS_NEEDS = _SQL.query("withdraw_checks_needs", int)
