"""Starting and stopping a project's standing lead."""

from typing import Literal

from pydantic import Field

from cruxd.protocol.base import Id, Operation, Slug, Wait
from cruxd.protocol.leads import routes


class StartLead(Operation):
    """Give a project its lead, or revive one that is down.

    cruxd wakes a `native` lead on the given host. For an `exec` lead, which the caller starts,
    the reply has a token that can only lead this project.
    """

    route, replayable = routes.START_LEAD, False
    project: Slug
    host: Id = Field(description="The id of the machine that it runs on.")
    backend: Literal["native", "exec"] = "native"


class StopLead(Operation):
    """Wake a lead no more, cancel its open turn and revoke its token. Its workers go on.

    `run` in the reply is a turn that has yet to stop, or null.
    """

    route = routes.STOP_LEAD
    project: Slug
    host: Id = Field(description="A lead that has since moved to another machine is left alone.")
    wait: Wait = 0
