"""The routes of this feature, and the shape of each reply. The command line imports these."""

from typing import Literal, NotRequired, TypedDict

from cruxd.protocol.wire import Route


class MergeResult(TypedDict):
    """What came of a merge. `status` is null until the host answers and adds the other fields.

    `head` is the commit of the branch that was merged, and `commit` is the merge commit.
    """

    item: int
    errand: str
    branch: str
    status: Literal["merged", "already", "conflict", "failed"] | None
    into: NotRequired[str]
    head: NotRequired[str]
    commit: NotRequired[str | None]
    detail: NotRequired[str]
    tested: NotRequired[bool]


class Patch(TypedDict):
    """A thread's work. `cut` says that `diff` holds only the first megabyte of it."""

    item: int
    branch: str
    base: str | None
    workdir: str
    diff: str
    cut: bool


DIFF = Route[Patch]("POST /api/items/{item}/diff")
OPEN_AMONG = Route[list[int]]("POST /api/items/open")
MERGE = Route[MergeResult]("POST /api/items/{item}/merge")
