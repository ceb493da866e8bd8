"""Waiting for a thread's checks, running them again, and bringing standings up to date."""

from pydantic import Field

from cruxd.protocol.base import LEADS, Id, Number, Operation, Signed, Slug, Wait, Word, new_id
from cruxd.protocol.checks import routes


class AwaitChecked(Operation):
    """A thread's latest outcome with its checks. Ask again while `checks.settled` is false."""

    route, roles = routes.AWAIT_CHECKED, LEADS
    item: Number
    wait: Wait = 0


class Check(Signed):
    """Test a thread's branch again, and send a failure or a conflict back to its worker."""

    route, roles, tool = routes.CHECK, LEADS, "check"
    item: Number
    review: bool = Field(default=False, description="Have it reviewed too, from now on.")
    expect: Word | None = Field(default=None, description="Refuse unless this is its head.")


class Refresh(Operation):
    """Have hosts compare unmerged branches with their targets now, and not within the minute."""

    route, roles = routes.REFRESH, LEADS
    project: Slug | None = None
    retest: bool = Field(
        default=False, description="Also start again the tests that ran on an older target."
    )
    errand: Id = Field(default_factory=new_id, description="Names this try. Best left out.")
    wait: Wait = 3
