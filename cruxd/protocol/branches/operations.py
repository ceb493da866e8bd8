"""Merging a thread's branch: what the user asks, and what the server asks of its host."""

from pydantic import Field

from cruxd.protocol.base import LEADS, Id, Line, Number, Signed, Slug, Value, Wait, Word, new_id
from cruxd.protocol.branches import routes


class Merge(Signed):
    """Merge a thread's branch, if the merged result passes the project's tests.

    `status` is merged, already, conflict or failed. While it is null, ask again with the same
    `errand`.
    """

    route, roles, tool = routes.MERGE, LEADS, "merge"
    item: Number
    into: Line | None = Field(default=None, description="By default, the branch checked out.")
    errand: Id = Field(default_factory=new_id, description="Names this try, for asking again.")
    wait: Wait = 0


class MergeBranch(Value):
    """The details of the `merge_branch` errand."""

    item: Number
    project: Slug
    title: str
    into: str | None = None
    expect: Word | None = None  # refuse unless the branch is at this commit
    actor: str = "user"
    by_lead: bool = False
