"""Tasks that start by the clock. Only a human may add, run or change one."""

from pydantic import Field

from cruxd.protocol.base import LEADS, Line, Operation, Signed, Slug, Value, Word
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.schedules import routes


class Attempt(Value):
    """The agent of one sibling thread."""

    cli: Slug
    model: Word | None = None


class AddSchedule(Signed):
    """Start a new thread for a task at each time that a cron expression names."""

    route, tool = routes.ADD_SCHEDULE, "schedule_add"
    name: Slug
    cron: Line = Field(description="Five fields, such as `0 2 * * *`, or a word such as `@daily`.")
    timezone: Line = Field(description="An IANA name, such as Europe/Zurich.")
    spawn: Spawn = Field(description="What to queue each time. It needs `new` and `project`.")
    attempts: tuple[Attempt, ...] = Field(
        default=(), max_length=20, description="Give the task to each of these, as sibling threads."
    )


class Schedules(Operation):
    """List the schedules, with the time at which each fires next."""

    route, roles, tool = routes.SCHEDULES, LEADS, "schedules"


class RunSchedule(Signed):
    """Fire a schedule now, even if it is paused. Its next time stays as it is."""

    route, tool = routes.RUN_SCHEDULE, "schedule_run"
    name: Slug


class PauseSchedule(Signed):
    """Pause a schedule, or let it go on. The times that passed meanwhile are not made up."""

    route, tool = routes.PAUSE_SCHEDULE, "schedule_pause"
    name: Slug
    paused: bool = True


class RemoveSchedule(Signed):
    """Remove a schedule. Its threads, and any run that is open, stay."""

    route, tool = routes.REMOVE_SCHEDULE, "schedule_remove"
    name: Slug
