"""The morning after: the digest, a thread's diff, and which threads `gc` must spare."""

from pydantic import Field

from cruxd.protocol.base import EVERYONE, LEADS, Id, Number, Operation, Slug, Value, Wait, new_id
from cruxd.protocol.runs import routes


class Window(Operation):
    since: float = Field(default=12 * 3600, ge=0, description="Seconds to look back.")
    limit: int = Field(default=100, ge=1, le=1000, description="Rows in each list.")


class Digest(Window):
    """What needs the user, what died, what reported, what is closed but unmerged, and the spend.

    The lists are `needs`, `died`, `reported`, `unmerged` and `open` (queued or running). A thread
    is in one of them, by its latest run. `more` counts the rows that each list has left out.
    """

    route, roles, tool = routes.DIGEST, LEADS, "digest"


class PushDigest(Window):
    """The digest, with its one-line summary also sent as a push."""

    route = routes.PUSH_DIGEST


class Diff(Operation):
    """A thread's work, committed or not, as a patch against the commit that it began from."""

    route, roles, tool = routes.DIFF, EVERYONE, "diff"
    item: Number
    stat: bool = Field(default=False, description="Only the files, and how much each changed.")
    errand: Id = Field(default_factory=new_id, description="Names this try. Best left out.")
    wait: Wait = 30


class DiffBranch(Value):
    """The details of the `diff_branch` errand."""

    item: Number
    project: Slug
    base: str | None
    stat: bool


class OpenAmong(Operation):
    """Which of these threads are open, or have a run that its host has yet to deliver."""

    route, replayable = routes.OPEN_AMONG, False
    items: tuple[Number, ...]
