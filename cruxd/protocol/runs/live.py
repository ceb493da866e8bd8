"""What a host tells the server about a worker while it runs."""

from pydantic import Field

from cruxd.protocol.base import Id, Line, Number, Operation, Value
from cruxd.protocol.runs import routes


class Live(Value):
    """What a worker is doing. All of it is read from its progress, and so is only a hint."""

    model: Line | None = None
    cost_usd: float | None = Field(default=None, ge=0)
    estimated: bool = False
    doing: Line | None = None
    lingering: bool = False  # It has given its report, and what it started keeps it alive.


class Progress(Operation):
    """Say what a run's worker is doing, and which messages have reached its model."""

    route, replayable = routes.PROGRESS, False
    run: Id
    live: Live
    heard: tuple[Number, ...] = ()
