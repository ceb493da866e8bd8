"""The hosts, as their users see them."""

from pydantic import Field

from cruxd.protocol.base import Line, Operation, Wait
from cruxd.protocol.hosts import routes


class Hosts(Operation):
    """List the hosts, with their projects, capacity, load and start gate.

    `state` is `ready`, `full`, `held` (`why` says by what), `draining`, `drained`, `unreachable`,
    or `foreground` for a machine that has only run `supervise`. A `max_workers` of 0 is no limit.
    """

    route = routes.HOSTS
    host: Line | None = Field(default=None, description="Only the host with this name or id.")
    wait: Wait = Field(default=0, description="Seconds to wait for them to hold no run.")


class Pause(Operation):
    """Close the start gate by hand, or open it, on one host or on all."""

    route = routes.PAUSE
    paused: bool
    host: Line | None = None
    wait: Wait = 0  # for a host that is just starting


class Drain(Operation):
    """Give a host no more runs, or let it take them again. Opening the start gate does neither."""

    route = routes.DRAIN
    host: Line = Field(description="Its name or id.")
    drained: bool
    wait: Wait = 0  # for a host that is just starting


class ForgetHost(Operation):
    """Take an unreachable host with no open run off the list. It is back if it asks for work."""

    route = routes.FORGET_HOST
    host: Line = Field(description="Its name or id.")
