"""Taking a thread over, and the errand through which its host gives it back."""

from pydantic import Field

from cruxd.protocol.base import Id, Number, Signed, Value, Wait
from cruxd.protocol.hosts.errands import Details
from cruxd.protocol.takeovers import routes

ProcessName = tuple[str, int, int]


class TakeOver(Signed):
    """Stop a thread's run, and hold the thread for as long as a process on its host lives."""

    route = routes.TAKE_OVER
    item: Number
    host: Id
    errand: Id = Field(description="Any new id. A repeat of the request gives the same one.")
    process: ProcessName = Field(description="Its boot id, its pid and its start time in ticks.")
    wait: Wait = 0


class Returned(Value):
    """What a takeover left behind."""

    run: Id | None = None  # This is None if the conversation was never opened.
    total_cost_usd: float | None = None
    diffstat: str | None = None


class AwaitReturn(Details[Returned]):
    """Asks a host to answer once a process has exited, and the takeover has been cleared up."""

    task = "takeover"
    item: Number
    id: Id
    process: ProcessName
