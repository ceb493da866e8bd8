"""Opening a thread's pull request, and starting a thread from an issue."""

from pydantic import Field

from cruxd.protocol.base import USERS, Id, Line, Number, Signed, Wait, Word, new_id
from cruxd.protocol.forges import routes
from cruxd.protocol.runs.operations import Spawn


class OpenPull(Signed):
    """Push a thread's branch and open its pull request, or update the one that it has.

    Only a human may ask. While `status` is null, ask again with the same `errand`.
    """

    route = routes.OPEN_PULL
    item: Number
    draft: bool = Field(default=False, description="Open a new pull request as a draft.")
    expect: Word | None = Field(default=None, description="Refuse any other head of the branch.")
    errand: Id = Field(default_factory=new_id, description="Names this try, for asking again.")
    wait: Wait = 0


class SpawnIssue(Spawn):
    """Queue a worker on a new thread whose task is an issue. Its pull request closes the issue."""

    route, roles, tool = routes.SPAWN_ISSUE, USERS, None  # type: ignore[assignment]
    issue: Line = Field(description="Its number, or its address on the project's forge.")
    errand: Id = Field(default_factory=new_id, description="Names this try, for asking again.")
    wait: Wait = 30
