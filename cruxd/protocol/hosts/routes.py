"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, TypedDict

from cruxd.protocol.wire import Route

HostState = Literal["ready", "full", "held", "draining", "drained", "unreachable", "foreground"]


class ListedHold(TypedDict):
    """What holds the starts of one agent CLI, or of all. `releasable` is lifted by `unpause`."""

    cli: str | None
    reason: str
    until: float | None
    releasable: bool


class ListedWindow(TypedDict):
    """How much of a subscription's window was used, from 0 to 1, when a run last ended."""

    host: str
    cli: str
    name: str
    used: float
    resets_at: float


class ListedHost(TypedDict):
    """A host. `runs` counts all the runs that it holds, and `workers` those that take a slot.

    `logged_out` names the agent CLIs whose login failed there, and has not worked since.
    """

    id: str
    name: str
    state: HostState
    why: str | None
    paused: bool
    drained: bool
    projects: list[str]
    max_workers: int | None
    runs: int
    workers: int
    seen_at: float
    holds: list[ListedHold]
    logged_out: list[str]
    windows: list[ListedWindow]


class Paused(TypedDict):
    """The names of the hosts that were changed, and of those among them that stay drained."""

    paused: bool
    hosts: list[str]
    drained: list[str]


class Drained(TypedDict):
    """The names of the hosts that were changed."""

    drained: bool
    hosts: list[str]


class Forgotten(TypedDict):
    """The ids of the hosts that were taken off the list."""

    forgotten: list[str]


class Received(TypedDict):
    """An empty object, which says that the server has committed what it was told."""


HOSTS = Route[list[ListedHost]]("GET /api/hosts")
PAUSE = Route[Paused]("POST /api/gate")
DRAIN = Route[Drained]("POST /api/hosts/drain")
FORGET_HOST = Route[Forgotten]("POST /api/hosts/forget")
STARTED = Route[Received]("POST /api/runs/{run}/started", timeless=True)
DELIVER = Route[Received]("PUT /api/runs/{run}/outcome", timeless=True)
REPLY = Route[Received]("PUT /api/errands/{errand}", timeless=True)
