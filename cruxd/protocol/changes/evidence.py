"""What the server asks a host about a change, and what the host answers."""

from cruxd.protocol.base import Line, Number, Slug, Value, Word
from cruxd.protocol.changes.names import HostGate
from cruxd.protocol.hosts.errands import Details


class Seen(Value):
    branch: str
    workdir: str
    base: str | None = None  # given when the worktree was made
    head: str | None
    has_worktree: bool
    unsaved: str | None
    pushed: bool = False
    trouble: str | None = None


class Look(Details[Seen]):
    """Asks a host for the state of a change's branch and worktree."""

    task = "look_at_change"
    item: Number
    project: Slug
    number: int
    awaited: bool  # a request is waiting for the answer, so the server must keep it
    has_branch: bool
    make: bool  # make the worktree, because an outside agent has no run that would
    merged: Word | None = None  # a commit to look for on the remote
    into: Line | None = None  # the remote's branch that should have that commit


class Tried(Value):
    failure: str | None


class TryGate(Details[Tried]):
    """Asks a host to run the command of one of the gates that follow a change's merge."""

    task = "try_gate"
    item: Number
    project: Slug
    gate: HostGate
    head: Word
    commit: Word | None = None  # the merge commit
    into: Line | None = None
    awaited: bool = False
    by_lead: bool = False
