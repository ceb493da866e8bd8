"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, NotRequired, TypedDict

from cruxd.contract.names import Ending
from cruxd.protocol.changes.names import Verdict
from cruxd.protocol.wire import Route

Tests = Literal["passed", "failed", "base-failing", "none"]
WorkStanding = Literal[
    "working", "checking", "unchecked", "ready", "failing", "conflict", "merged", "dropped"
]

# How each standing reads in a list.
STANDING_WORDS: dict[WorkStanding, str] = {
    "working": "working",
    "checking": "being checked",
    "unchecked": "not checked",
    "ready": "ready",
    "failing": "failing",
    "conflict": "in conflict",
    "merged": "merged",
    "dropped": "dropped",
}


class Checks(TypedDict):
    """Where the work on a thread's branch stands, at the commit `head`, against the branch `into`.

    `standing` is null if the thread has changed nothing, and `summary` gives its cause in one plain
    line. `settled` is false while a run, a test, a review or a fix round is due or under way.
    `conflicts` names the files that conflict with `into`, and `clashes` the ready threads that
    conflict with this one. `unsaved` describes uncommitted work that keeps it from being merged.
    `guarded` names the tests and CI files that it changes, and `rounds` counts its fix rounds.
    """

    head: str | None
    into: str | None
    standing: WorkStanding | None
    summary: str
    settled: bool
    tests: Tests
    review: Verdict
    conflicts: list[str]
    clashes: list[int]
    unsaved: str | None
    guarded: list[str]
    rounds: int


class ChecksInFull(Checks):
    """The checks, with the end of the output of tests that failed, and a reviewer's findings."""

    output: str
    findings: str


class Checked(TypedDict):
    """A thread's latest outcome, as in Awaited, and its checks. Reviews do not count as latest."""

    item: int
    run: str
    ending: Ending | None
    note: NotRequired[str]
    checks: ChecksInFull


class Refreshed(TypedDict):
    """`fresh` is false if a host did not answer in time, so that a standing may be out of date."""

    fresh: bool


AWAIT_CHECKED = Route[Checked]("GET /api/items/{item}/checks")
CHECK = Route[ChecksInFull]("POST /api/items/{item}/checks")
REFRESH = Route[Refreshed]("POST /api/checks/refresh")
