"""Merging threads' branches: what the user asks, and what the server asks of their hosts."""

from typing import Literal

from pydantic import Field

from cruxd.protocol.base import (
    LEADS,
    Id,
    Line,
    Number,
    Operation,
    Signed,
    Slug,
    Value,
    Wait,
    Word,
    new_id,
)
from cruxd.protocol.branches import routes
from cruxd.protocol.checks.errands import Neighbour, Rules, Subject
from cruxd.protocol.hosts.errands import Details


class MergeOptions(Signed):
    into: Line | None = Field(
        default=None, description="By default, the branch that the thread began from."
    )
    checked_out: Line | None = Field(
        default=None, description="The asker's own branch. Any other target must be named."
    )
    squash: bool = Field(default=False, description="Make one commit for each thread.")
    overrule: bool = Field(
        default=False, description="Merge even if a reviewer asked for changes. Only for a human."
    )
    close: bool = Field(default=False, description="Close each thread that is merged.")
    errand: Id = Field(default_factory=new_id, description="Names this try, for asking again.")
    wait: Wait = 0


class Merge(MergeOptions):
    """Merge a thread's branch, once its checks have settled, if the merged result passes the tests.

    `status` is merged, already, conflict or failed. While it is null, ask again with the same
    `errand`.
    """

    route, roles, tool = routes.MERGE, LEADS, "merge"
    item: Number
    expect: Word | None = Field(default=None, description="Refuse unless this is its head.")


class MergeMany(MergeOptions):
    """Merge several threads, or all that are ready, testing the combination once.

    A branch that fails or conflicts is sent back to its worker, and the others land. The merge goes
    on whether or not anyone waits. Until it is `done`, ask again with the same `errand`.
    """

    route, roles = routes.MERGE_MANY, LEADS
    items: tuple[Number, ...] = Field(default=(), max_length=500)
    ready: bool = Field(
        default=False, description="Every thread that is ready, in place of `items`."
    )
    project: Slug | None = Field(default=None, description="With `ready`, only this project's.")
    expect: dict[Number, Word] = Field(default={}, description="The head that each must have.")
    seen: str | None = Field(default=None, description="Reply once `progress` differs from this.")


class Merges(Operation):
    """The latest merges, newest first, finished or not."""

    route, roles = routes.MERGES, LEADS
    item: Number | None = Field(default=None, description="Only those that include this thread.")


class MergeProgress(Operation):
    """Say what a host is doing in a merge."""

    route, replayable = routes.PROGRESS, False
    job: Id
    text: Line


class Wanted(Value):
    """A thread that is to be merged."""

    subject: Subject
    title: str
    expect: str | None = None


class Landed(Value):
    """What came of one thread. `target` is the commit of `into` that it was last tried on."""

    status: Literal["merged", "already", "conflict", "failed", "refused"]
    detail: str = ""
    into: str | None = None
    head: str | None = None
    commit: str | None = None
    target: str | None = None
    conflicts: tuple[str, ...] = ()
    at_fault: bool = False  # the failure is its own, and not that of what lies under it
    tested: bool = False
    carried: dict[Number, str] = Field(default={})  # other threads that its squash holds, by head


class Landings(Value):
    results: dict[Number, Landed]
    rules: Rules


class MergeBranches(Details[Landings]):
    """Asks a host to merge some of one project's branches."""

    task = "merge_branches"
    job: Id
    project: Slug
    wanted: tuple[Wanted, ...]
    neighbours: tuple[Neighbour, ...]
    into: str | None = None
    checked_out: str | None = None
    squash: bool = False
    by_lead: bool = False
