"""The digest: what happened while the user was away."""

from pydantic import Field

from cruxd.protocol.base import LEADS, Operation
from cruxd.protocol.runs import routes


class Period(Operation):
    since: float = Field(default=12 * 3600, ge=0, description="Seconds to look back.")
    limit: int = Field(default=100, ge=1, le=1000, description="Rows in each list.")


class Digest(Period):
    """What needs the user, what died, what reported, what is closed but unmerged, and the spend.

    The lists are `needs`, `died`, `reported`, `unmerged` and `open` (queued or running). A thread
    is in one of them, by its latest run. `more` counts the rows that each list has left out.
    """

    route, roles, tool = routes.DIGEST, LEADS, "digest"


class PushDigest(Period):
    """The digest, with its one-line summary also sent as a push."""

    route = routes.PUSH_DIGEST
