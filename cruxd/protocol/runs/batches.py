"""Queueing several runs in one step."""

from pydantic import Field

from cruxd.protocol.base import LEADS, Id, Line, Number, Signed, Value
from cruxd.protocol.runs import routes
from cruxd.protocol.runs.operations import Spawn

MOST_TASKS = 1000


class Task(Value):
    """One run of a batch."""

    name: Line = Field(description="What a refusal calls it, such as the name of its file.")
    spawn: Spawn
    after: tuple[Number, ...] = Field(
        default=(), description="The earlier tasks that must report first, counted from 0."
    )
    sibling_of: Number | None = Field(
        default=None, description="An earlier task that this is another attempt at, from 0."
    )
    fingerprint: Id | None = Field(
        default=None, description="It is skipped if an open thread came from a task with this one."
    )


class SpawnMany(Signed):
    """Queue several workers. If one is refused, none is queued."""

    route, roles = routes.SPAWN_MANY, LEADS
    tasks: tuple[Task, ...] = Field(min_length=1, max_length=MOST_TASKS)
    again: bool = Field(default=False, description="Skip none of them.")
