"""Granting the hosts and the tools that a run was denied."""

from typing import Annotated

from pydantic import AfterValidator, Field

from cruxd.contract import allowances
from cruxd.protocol.base import Id, Number, Signed, Slug, Value, Wait, new_id
from cruxd.protocol.hosts.errands import Details
from cruxd.protocol.sandbox import routes
from cruxd.system.sandbox import destinations

Hosts = Annotated[
    tuple[Annotated[str, AfterValidator(destinations.rule)], ...], Field(max_length=1000)
]
Tools = Annotated[
    tuple[Annotated[str, AfterValidator(allowances.tool)], ...], Field(max_length=1000)
]


class Allowance(Value):
    """What a run may reach and use, beyond what its host's configuration allows."""

    hosts: Hosts = ()
    tools: Tools = ()


class Allow(Signed):
    """Grant what a thread's last worker was denied, or what is named here, and resume it."""

    route = routes.ALLOW
    item: Number
    run: Id | None = Field(default=None, description="Refuse unless this was the last worker.")
    hosts: Hosts = Field(default=(), description="As in `worker.hosts`.")
    tools: Tools = Field(default=(), description="As in `worker.allow`.")
    always: bool = Field(default=False, description="For the project, in its host's config.toml.")
    errand: Id = Field(default_factory=new_id, description="Names this try. Best left out.")
    wait: Wait = 30


class AllowAlways(Details[Allowance]):
    """Asks a host to add to a project's configuration."""

    task = "allow_always"
    project: Slug
    allowance: Allowance
