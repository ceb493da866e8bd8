"""What a warden is told. The orders are on its command line, so they hold no secret."""

from typing import TypedDict

PROXY_PORT = 61128  # on the sandbox's own loopback, above the range of ephemeral ports
FILTER_PORT = PROXY_PORT + 1


class Login(TypedDict):
    """A login that the sandbox has a copy of."""

    original: str  # the user's file, which holds a JSON object
    copy: str
    section: str | None  # the only key of that object that is copied; None for all
    withheld: list[list[str]]  # the keys that lead to each refresh token
    hosts: list[str]  # the service that renews it
    renew: list[str]  # a command that renews the user's file


class Door(TypedDict):
    """The socket through which the sandbox reaches cruxd."""

    socket: str
    server: str  # the server's socket, unless the warden's CRUX_API_URL names another server
    revive: list[str]  # a command that starts the daemon
    timeout: float  # the run's, after which a daemon must be there to stop it; 0 for none


class Watch(TypedDict):
    """The guarded paths that are to be set aside as soon as they appear."""

    exposed: dict[str, str]
    record: str


class Filter(TypedDict):
    """A git filter that is run outside the sandbox, because it needs a key."""

    folder: str  # the checkout whose git may ask for it
    setting: str  # such as `filter.git-crypt.clean`
    command: str
    env: dict[str, str]


class Orders(TypedDict):
    hosts: list[str]  # rules, as in `worker.hosts`
    trusted: list[str]  # the agent's own services, which may be at any address
    unneeded: list[str]  # rules for the hosts whose refusal is not worth recording
    record: str | None  # the file that gets a line for each host that was reached or blocked
    filters: list[Filter]
    login: Login | None
    door: Door | None
    watch: Watch | None
