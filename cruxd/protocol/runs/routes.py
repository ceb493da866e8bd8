"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, NotRequired, TypedDict

from cruxd.contract.names import Cause, Ending, Kind
from cruxd.protocol.checks.routes import Checks
from cruxd.protocol.hosts.routes import ListedWindow, Received
from cruxd.protocol.wire import Route


class Queued(TypedDict):
    """The run that was queued, and its thread."""

    item: int
    run: str
    project: str


class QueuedTask(Queued):
    """A task of a batch, and the run that was queued for it."""

    name: str


class SkippedTask(TypedDict):
    """A task of a batch, and the open thread that came from it before."""

    name: str
    item: int


class Batch(TypedDict):
    """What became of each task."""

    queued: list[QueuedTask]
    skipped: list[SkippedTask]


class ListedRun(TypedDict):
    """An open run. `why` says what a queued one waits for, and `seconds` gives its age.

    `cost_usd` is its cost so far, and `doing` its last action. `lingering` says that it has given
    its report, and that something it started is still running. `unheard` counts waiting messages.
    `windows` are those of the subscription that its CLI uses.
    """

    item: int | None
    project: str
    kind: Kind
    cli: str | None
    actor: str
    pid: int | None
    title: str | None
    status: str | None
    run: str
    state: Literal["queued", "starting", "running", "stopping", "unreachable"]
    host: str | None
    why: str | None
    seconds: float
    model: str | None
    cost_usd: float | None
    estimated: bool
    doing: str | None
    lingering: bool
    unheard: int
    windows: list[ListedWindow]


class Awaited(TypedDict):
    """A run. Once it has ended, this also holds its thread's note and every field of Outcome."""

    item: int
    run: str
    ending: Ending | None
    note: NotRequired[str]


class Cancelling(TypedDict):
    """The run that was asked to stop. Its outcome says whether the cancel came first."""

    item: int
    run: str


class SilentRun(TypedDict):
    """A worker that has been silent for too long, and what is done about it."""

    item: int
    run: str
    silent_minutes: int
    actions: list[str]


class DigestRow(TypedDict):
    """A thread and its last run. `line` says why it is listed, and `command` what to do next.

    `unpriced` counts its runs whose cost is unknown, and `siblings` are other attempts at its task.
    """

    item: int
    project: str
    title: str
    state: str
    branch: str | None
    workdir: str | None
    cost_usd: float | None
    estimated: bool
    unpriced: int
    cli: str | None
    model: str | None
    siblings: list[int]
    run: str | None
    ending: Ending | None
    cause: Cause | None
    host: str | None
    diffstat: str | None
    dirty: bool | None
    snapshot: str | None
    denied: list[str]
    resume: str | None
    merged: bool
    checks: Checks | None
    line: str
    command: str


class Spend(TypedDict):
    """What ended runs cost, in all and by project.

    `estimated_usd` is the part that is only a lower bound. `unpriced` counts the runs whose
    cost is unknown, and is in no sum.
    """

    usd: float
    unattended_usd: float
    estimated_usd: float
    runs: int
    unpriced: int
    projects: dict[str, float]


DigestList = Literal["needs", "died", "reported", "unmerged", "open"]


class DigestPage(TypedDict):
    """The digest. `more` counts the rows that each list has left out."""

    since: float
    summary: str
    needs: list[DigestRow]
    died: list[DigestRow]
    reported: list[DigestRow]
    unmerged: list[DigestRow]
    open: list[DigestRow]
    more: dict[DigestList, int]
    spend: Spend
    windows: list[ListedWindow]


class LogPage(TypedDict):
    """Some lines of a run's log, the time of each if it has one, and where to go on from."""

    run: str
    lines: list[str]
    times: list[float | None]
    cursor: str
    more: bool
    ended: bool


DIGEST = Route[DigestPage]("GET /api/digest")
PUSH_DIGEST = Route[DigestPage]("POST /api/digest")
SPAWN = Route[Queued]("POST /api/runs")
SPAWN_MANY = Route[Batch]("POST /api/batches")
PS = Route[list[ListedRun]]("GET /api/runs")
AWAIT = Route[Awaited]("GET /api/items/{item}/outcome", timeless=True)
CANCEL_RUN = Route[Cancelling]("POST /api/items/{item}/cancel")
RECONCILE = Route[list[SilentRun]]("POST /api/reconcile")
PROGRESS = Route[Received]("POST /api/runs/{run}/progress")
LOGS = Route[LogPage]("GET /api/items/{item}/logs")
