"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, NotRequired, TypedDict

from cruxd.protocol.hosts.routes import Received
from cruxd.protocol.wire import Route


class MergeResult(TypedDict):
    """What came of a merge. `status` is null until the host answers and adds the other fields.

    `head` is the commit of the branch that was merged, and `commit` is the merge commit.
    """

    item: int
    errand: str
    branch: str
    status: Literal["merged", "already", "conflict", "failed"] | None
    into: NotRequired[str]
    head: NotRequired[str]
    commit: NotRequired[str | None]
    detail: NotRequired[str]
    tested: NotRequired[bool]
    sent_back: NotRequired[bool]
    closed: NotRequired[bool]


class Patch(TypedDict):
    """A thread's work. `cut` says that `diff` holds only the first megabyte of it."""

    item: int
    branch: str
    base: str | None
    workdir: str
    diff: str
    cut: bool


class ChangedFile(TypedDict):
    """One file of a diff. `added` and `removed` count lines, and are null if it is binary or huge.

    `guarded` marks a test or a CI file. `patch` is given only for `by_file`, and is null for a file
    that is large, generated or past the limit: ask for that one by its `path`.
    """

    path: str
    old_path: str | None
    status: Literal["added", "deleted", "modified", "renamed"]
    added: int | None
    removed: int | None
    generated: bool
    guarded: Literal["test", "ci"] | None
    patch: str | None


class ForeignCommit(TypedDict):
    """A commit that a merge would bring in, and that the thread did not make. `item` made it."""

    commit: str
    author: str
    subject: str
    item: int | None


class Review(Patch):
    """What merging the commit `head` would add to the branch `into`.

    There are three exceptions, in none of which a merge would add anything. If `merged` is true, it
    is what the thread did add. If `conflicts` names files, it is the thread's own side. If
    `uncommitted` is true, it includes files as they are in the worktree. `left_out` names the
    uncommitted files that are not shown. `more_files` counts the changed ones that `files` lacks.
    """

    head: str
    into: str | None
    merged: bool
    uncommitted: bool
    conflicts: list[str]
    left_out: list[str]
    foreign: list[ForeignCommit]
    files: list[ChangedFile]
    more_files: int


class Landing(TypedDict):
    """What came of one thread in a merge. `status` is null until that is known.

    `refused` and `skipped` mean that it was not tried, and `detail` says why. `sent_back` says that
    its worker has been given the failure or the conflict to mend.
    """

    item: int
    branch: str
    status: Literal["merged", "already", "conflict", "failed", "refused", "skipped"] | None
    into: str | None
    head: str | None
    commit: str | None
    detail: str
    tested: bool
    sent_back: bool
    closed: bool


class MergeJob(TypedDict):
    """A merge of one or more threads. Until it is `done`, `progress` says what it is doing."""

    errand: str
    at: float
    done: bool
    progress: str
    results: list[Landing]


MERGE_MANY = Route[MergeJob]("POST /api/merges")
MERGES = Route[list[MergeJob]]("GET /api/merges")
PROGRESS = Route[Received]("POST /api/merges/{job}/progress")


class ClosedThread(TypedDict):
    """`host` is the id of the host that has its worktree, and `base` is where that began."""

    item: int
    state: Literal["done", "dropped"]
    host: str | None
    base: str | None


class Finished(TypedDict):
    """A thread in neither list is unknown. `runs` have ended, and their threads are closed."""

    open: list[int]
    closed: list[ClosedThread]
    runs: list[str]


FINISHED_AMONG = Route[Finished]("POST /api/items/finished")
DIFF = Route[Review]("POST /api/items/{item}/diff")
OPEN_AMONG = Route[list[int]]("POST /api/items/open")
MERGE = Route[MergeResult]("POST /api/items/{item}/merge")
