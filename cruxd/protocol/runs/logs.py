"""Reading what a worker is doing, from any machine."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, PrivateAttr

from cruxd.protocol.base import LEADS, Id, Number, Operation, Value, new_id
from cruxd.protocol.hosts.errands import Details
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.routes import LogPage

_ANSWER_TIME = 15


class Logs(Operation):
    """Read what the worker of a thread's latest run has said and done, a page at a time.

    Pass the reply's `cursor` to go on. `more` says that the next page is ready now, and `ended`
    that the run is over and this page is its last.
    """

    route, roles, tool = routes.LOGS, LEADS, "logs"
    item: Number
    run: Id | None = Field(default=None, description="An earlier run of the thread.")
    full: bool = Field(default=False, description="Also give the output of each tool call.")
    cursor: Annotated[str, Field(pattern=r"^[0-9a-f]{12,32}(-[0-9]{1,15}){2}$")] | None = None
    hold: float = Field(
        default=0, ge=0, le=60, alias="wait", description="Seconds to wait for a new line."
    )
    _errand: str = PrivateAttr(default_factory=new_id)

    @property
    def errand(self) -> str:
        return self._errand

    @property
    def wait(self) -> float:
        """Seconds to wait for the host, whose answer takes time even when `hold` is zero."""
        return self.hold + _ANSWER_TIME

    @classmethod
    def writes(cls) -> bool:
        return True  # It is a GET, but it stores an errand.


class Place(Value):
    """What a cursor stands for: a run, and how many bytes of its events and stderr are read."""

    run: Id
    events: Number = 0
    stderr: Number = 0

    @classmethod
    def of(cls, cursor: str) -> "Place":
        run, events, stderr = cursor.split("-")
        return cls(run=run, events=int(events), stderr=int(stderr))

    def page(
        self, lines: Sequence[tuple[float | None, str]], *, ended: bool, more: bool = False
    ) -> LogPage:
        cursor = f"{self.run}-{self.events}-{self.stderr}"
        return {
            "run": self.run,
            "lines": [line for _, line in lines],
            "times": [at for at, _ in lines],
            "cursor": cursor,
            "more": more,
            "ended": ended,
        }


class ReadLogs(Details[LogPage]):
    """Asks a host for the next page of a run's log."""

    task = "logs"
    place: Place
    hold: float
    resumed: bool
    ended: bool
    full: bool = False
