"""Queueing runs, waiting for them and stopping them."""

from typing import Annotated

from pydantic import Field

from cruxd.contract.names import NO_REASON
from cruxd.protocol.base import (
    LEADS,
    Id,
    Line,
    Number,
    Operation,
    Signed,
    Slug,
    Text,
    Value,
    Wait,
    Word,
)
from cruxd.protocol.messages.operations import Attach
from cruxd.protocol.runs import routes


class Options(Value):
    """What the asker may choose about a run. All else is in the host's configuration."""

    cli: Slug | None = Field(default=None, description="The agent CLI. By default, the project's.")
    model: Word | None = None
    review: bool | None = Field(default=None, description="Have a reviewer read its work.")
    budget_usd: Annotated[float, Field(gt=0)] | None = None
    timeout: Annotated[float, Field(ge=0, description="Seconds; 0 for none.")] | None = None
    base: Word | None = Field(
        default=None,
        description="The commit or branch that a new worktree starts from. A remote's is fetched.",
    )
    trunk: Line | None = Field(
        default=None, description="The branch that the work is for, if `base` does not say."
    )
    attempt: Id | None = Field(
        default=None, description="A new id here starts the thread afresh from its base."
    )
    also: tuple[Word, ...] | None = Field(
        default=None, description="More commits that a new worktree is to hold."
    )


class Start(Signed):
    item: Number | None = None
    new: Text | None = Field(
        default=None, description="The text of a new thread, in place of `item`."
    )
    project: Slug | None = Field(default=None, description="The project of a new thread.")
    brief: Text | None = Field(default=None, description="The task. By default, the thread's text.")
    title: Line | None = None
    status: Line | None = None
    reopen: bool = False
    resume: bool = Field(default=False, description="Continue the thread's last conversation.")
    in_place: bool = Field(
        default=False, description="Work in the project's checkout, not a worktree."
    )
    options: Options = Field(default_factory=Options)
    attach: Attach = ()


class Spawn(Start):
    """Queue a worker on a thread. Its report arrives on that thread."""

    route, roles, tool = routes.SPAWN, LEADS, "spawn"
    after: Number | tuple[Number, ...] | None = Field(
        default=None, description="Wait for this thread, or for all of these, to report first."
    )
    at: Annotated[float, Field(ge=0, lt=1e11)] | None = Field(
        default=None, description="Hold the run until this time, in seconds since the epoch."
    )

    @property
    def waits_for(self) -> tuple[int, ...]:
        given = (self.after,) if isinstance(self.after, int) else self.after
        return tuple(dict.fromkeys(given or ()))


class Ps(Operation):
    """List the open runs, and why each queued one waits."""

    route, roles, tool = routes.PS, LEADS, "ps"
    item: Number | None = Field(default=None, description="Only this thread's.")


class Await(Operation):
    """The outcome of a thread's latest run, or of the given one. `ending` is null until then."""

    route, roles = routes.AWAIT, LEADS
    item: Number
    run: Id | None = None
    follow: bool = Field(
        default=False,
        description="Go on to the next run if this one was interrupted for a message, or found "
        "its conversation gone. This is always done if `run` is left out.",
    )
    wait: Wait = 0


class CancelRun(Signed):
    """Stop a thread's open run. The thread stays open."""

    route, roles, tool = routes.CANCEL_RUN, LEADS, "cancel"
    item: Number
    note: Text = NO_REASON
    run: Id | None = Field(default=None, description="Refuse unless this is the open run.")
    abandon: bool = Field(
        default=False, description="End it on the server alone: its host is gone."
    )


class Reconcile(Operation):
    """Flag the workers that have been silent for too long."""

    route = routes.RECONCILE
    dry_run: bool = False
