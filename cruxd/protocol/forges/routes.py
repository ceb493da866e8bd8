"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, TypedDict

from cruxd.protocol.wire import Route

PullState = Literal["open", "merged", "closed"]
CiState = Literal["none", "pending", "passed", "failed"]
PublishStatus = Literal["opened", "updated", "waiting", "refused"]


class PullRequest(TypedDict):
    """A thread's pull request, as cruxd last saw it. `head` is the commit that the forge has.

    `conflicts` names the files that conflict with `base`. `trouble` says why the pull request
    cannot be read or updated just now.
    """

    number: int
    url: str
    state: PullState
    draft: bool
    branch: str
    base: str
    head: str
    ci: CiState
    conflicts: list[str]
    trouble: str | None


class ThreadOnForge(TypedDict):
    """`publishing` says that a push is under way, and `issue` is the one that the thread is for."""

    pull_request: PullRequest | None
    publishing: bool
    issue: str | None


class PullResult(TypedDict):
    """What came of asking for a pull request. `status` is null until the host has answered.

    `waiting` means that the forge is down or that the worker must first merge a teammate's
    commits, and that cruxd will go on by itself. `detail` says what happened, in words.
    """

    item: int
    errand: str
    status: PublishStatus | None
    detail: str
    pull_request: PullRequest | None


class IssueQueued(TypedDict):
    """The thread and the run that an issue became. `issue` is the issue's address."""

    item: int
    run: str
    project: str
    issue: str


OPEN_PULL = Route[PullResult]("POST /api/items/{item}/pr")
SPAWN_ISSUE = Route[IssueQueued]("POST /api/issues")
