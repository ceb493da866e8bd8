"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import TypedDict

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


class EndingTotals(TypedDict):
    """How many runs came to each ending in a period, and what they cost."""

    endings: dict[str, int]
    cost_usd: float


class TimelineRun(TypedDict):
    """One bar of the timeline. `ended_at`, `ending` and `cost_usd` are null while it runs."""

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


class TimelinePeriod(EndingTotals):
    """The runs of a period. `older` is true if some are left out; the totals count them all."""

    since: float
    until: float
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
TIMELINE = Route[TimelinePeriod]("GET /api/timeline")
GAUGES = Route[GaugeReadings]("GET /api/gauges")
