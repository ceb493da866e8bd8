"""Merging a thread's branch: what the user asks, and what the server asks of its host."""

from typing import Literal, TypedDict

from pydantic import Field

from cruxd.protocol.base import LEADS, Id, Line, Number, Signed, Slug, Wait, Word, new_id
from cruxd.protocol.branches import routes
from cruxd.protocol.hosts.errands import Details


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


class MergeAnswer(TypedDict):
    status: Literal["merged", "already", "conflict", "failed"]
    into: str
    head: str
    commit: str | None
    detail: str
    tested: bool


class MergeBranch(Details[MergeAnswer]):
    """Asks a host to merge a thread's branch."""

    task = "merge_branch"
    item: Number
    project: Slug
    title: str
    into: str | None = None
    expect: Word | None = None  # refuse unless the branch is at this commit
    actor: str = "user"
    by_lead: bool = False
