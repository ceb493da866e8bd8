"""The hosts, as their users see them."""

from pydantic import Field

from cruxd.protocol.base import Line, Operation, Wait


class Hosts(Operation):
    """List the hosts, with their projects, capacity, load and start gate.

    `state` is `ready`, `full`, `held` (`why` says by what), `draining`, `drained`, `unreachable`,
    or `foreground` for a machine that has only run `supervise`. A `max_workers` of 0 is no limit.
    """

    route = "GET /api/hosts"
    host: Line | None = Field(default=None, description="Only the host with this name or id.")
    wait: Wait = Field(default=0, description="Seconds to wait for them to hold no run.")
