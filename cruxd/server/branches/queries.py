"""The queries in queries.sql, and the merge that each of their rows holds."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from cruxd.protocol.branches.merging import Landed, MergeOptions
from cruxd.server.store import SqlFile


class Entry(BaseModel):
    """One thread of a merge. It waits for its checks, is sent to its host, and gets a result."""

    model_config = ConfigDict(defer_build=True)

    item: int
    project: str
    branch: str
    expect: str | None = None
    sent: bool = False
    landed: Landed | None = None
    skipped: str | None = None  # why `--ready` left it out
    sent_back: bool = False
    closed: bool = False

    @property
    def done(self) -> bool:
        return bool(self.landed or self.skipped)


class Job(BaseModel):
    model_config = ConfigDict(defer_build=True)

    options: MergeOptions
    at: float
    actor: str
    by_lead: bool
    only_ready: bool
    entries: list[Entry]
    progress: str = ""

    @property
    def done(self) -> bool:
        return all(entry.done for entry in self.entries)


@dataclass(frozen=True)
class MergeRow:
    job: Job


_SQL = SqlFile.beside(__file__)

SAVE_MERGE = _SQL.statement("save_merge")
GET_MERGE = _SQL.query("get_merge", MergeRow)
OPEN_MERGES = _SQL.query("open_merges", MergeRow)
LATEST_MERGES = _SQL.query("latest_merges", MergeRow)
FORGET_OLD_MERGES = _SQL.statement("forget_old_merges")
