"""Reading a thread's work."""

from pydantic import Field

from cruxd.protocol.base import EVERYONE, Id, Line, Number, Operation, Slug, Wait, Word, new_id
from cruxd.protocol.branches import routes
from cruxd.protocol.checks.errands import Neighbour, Subject
from cruxd.protocol.hosts.errands import Details


class Diff(Operation):
    """What merging a thread would add to its target, as a patch."""

    route, roles, tool = routes.DIFF, EVERYONE, "diff"
    item: Number
    stat: bool = Field(default=False, description="Only the files, and how much each changed.")
    into: Line | None = Field(
        default=None, description="By default, the branch that the thread began from."
    )
    uncommitted: bool = Field(default=False, description="Include its untracked files.")
    by_file: bool = Field(default=False, description="Give each file its `patch`, and no `diff`.")
    path: str | None = Field(default=None, max_length=4096, description="Only this file.")
    expect: Word | None = Field(default=None, description="Refuse unless this is its head.")
    errand: Id = Field(default_factory=new_id, description="Names this try. Best left out.")
    wait: Wait = 30


class DiffBranch(Details[routes.Review]):
    """Asks a host for the diff of a thread's branch. `Diff` explains the fields."""

    task = "diff_branch"
    project: Slug
    subject: Subject
    neighbours: tuple[Neighbour, ...]
    stat: bool = False
    into: str | None = None
    uncommitted: bool = False
    by_file: bool = False
    path: str | None = None
    expect: str | None = None
