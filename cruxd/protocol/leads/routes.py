"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import NotRequired, TypedDict

from cruxd.protocol.wire import Route


class LeadStarted(TypedDict):
    """The lead's name. An exec lead also gets a token, which is shown only this once."""

    name: str
    token: NotRequired[str]


class LeadStopped(TypedDict):
    """The lead's name. `run` is a turn that has yet to stop."""

    name: str
    run: str | None


START_LEAD = Route[LeadStarted]("PUT /api/leads/{project}")
STOP_LEAD = Route[LeadStopped]("POST /api/leads/{project}/stop")
