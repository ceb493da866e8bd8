"""Reading a thread's work, and asking which threads' worktrees `gc` must spare."""

from pydantic import Field

from cruxd.protocol.base import EVERYONE, Id, Number, Operation, Slug, Wait, new_id
from cruxd.protocol.branches import routes
from cruxd.protocol.hosts.errands import Details


class Diff(Operation):
    """A thread's work, committed or not, as a patch against the commit that it began from."""

    route, roles, tool = routes.DIFF, EVERYONE, "diff"
    item: Number
    stat: bool = Field(default=False, description="Only the files, and how much each changed.")
    errand: Id = Field(default_factory=new_id, description="Names this try. Best left out.")
    wait: Wait = 30


class DiffBranch(Details[routes.Patch]):
    """Asks a host for the diff of a thread's branch."""

    task = "diff_branch"
    item: Number
    project: Slug
    base: str | None
    stat: bool


class OpenAmong(Operation):
    """Which of these threads are open, or have a run that its host has yet to deliver."""

    route, replayable = routes.OPEN_AMONG, False
    items: tuple[Number, ...]
