"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import TypedDict

from cruxd.contract.names import Ending
from cruxd.protocol.checks.routes import Checks
from cruxd.protocol.threads.routes import State
from cruxd.protocol.wire import Route


class PublicAddress(TypedDict):
    """Where browsers reach the page. `public_url` is null unless `server.public_url` is set."""

    public_url: str | None


class ListenerAddress(TypedDict):
    """The `HOST:PORT` of the TCP listener, or null if it is off."""

    address: str | None


class NewLink(TypedDict):
    """A sign-in link: its path on the page, and the seconds for which it can be used."""

    path: str
    expires_in: int


class SignedOut(TypedDict):
    """How many browsers were signed in."""

    signed_out: int


class InboxRow(TypedDict):
    """A thread. The fields from `run` to `blocked_hosts` are of its last run, not counting reviews.

    `at` is when that run ended, and `line` is the cause of its death or the start of its report.
    `denied` and `blocked_hosts` hold only what `allow` can grant as it stands.
    `cost_usd` is that of all the thread's runs but the `unpriced` ones, and `siblings` are the
    other attempts at its task that are still open.
    """

    item: int
    project: str
    title: str
    state: State
    open_run: str | None
    run: str | None
    at: float
    ending: Ending | None
    line: str
    cli: str | None
    model: str | None
    diffstat: str | None
    dirty: bool
    denied: list[str]
    blocked_hosts: list[str]
    cost_usd: float | None
    estimated: bool
    unpriced: int
    checks: Checks | None
    siblings: list[int]


class InboxPage(TypedDict):
    """Some threads. `older` says that others were left out."""

    threads: list[InboxRow]
    older: bool


class EndingTotals(TypedDict):
    """How many runs came to each ending in a period, and what they cost.

    `estimated_usd` is the part that is only a lower bound, and `unpriced` counts the runs
    whose cost is unknown.
    """

    endings: dict[str, int]
    cost_usd: float
    estimated_usd: float
    unpriced: int


class TimelineRun(TypedDict):
    """One bar of the timeline. `post` is the activity that tells of its ending.

    The fields from `ended_at` on are null while it runs.
    """

    run: str
    item: int | None
    project: str
    kind: str
    actor: str
    title: str | None
    started_at: float
    ended_at: float | None
    ending: str | None
    cost_usd: float | None
    post: int | None


class TimelinePeriod(EndingTotals):
    """The runs of a period. `older` is true if some are left out; the totals count them all."""

    since: float
    until: float
    now: float
    runs: list[TimelineRun]
    older: bool


class HostGauges(TypedDict):
    """Whether a host is in touch with the server, and whether its start gate is closed."""

    id: str
    name: str
    up: bool
    gate_closed: bool


class GaugeReadings(EndingTotals):
    """Open needs, unsent notifications (`pushes`), open runs by state and open threads by project.

    `endings` and `cost_usd` cover the last 24 hours.
    """

    needs: int
    pushes: int
    runs: dict[str, int]
    threads: dict[str, int]
    hosts: list[HostGauges]


PAGE_ADDRESS = Route[PublicAddress]("GET /api/web")
LISTEN = Route[ListenerAddress]("PUT /api/web/listener")
SIGN_IN_LINK = Route[NewLink]("POST /api/web/links")
SIGN_OUT_EVERYWHERE = Route[SignedOut]("POST /api/web/sign-out")
INBOX = Route[InboxPage]("GET /api/inbox")
TIMELINE = Route[TimelinePeriod]("GET /api/timeline")
GAUGES = Route[GaugeReadings]("GET /api/gauges")
