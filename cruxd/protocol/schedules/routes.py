"""The routes of schedules, and the shape of each reply. The command line imports these."""

from typing import TypedDict

from cruxd.protocol.runs.routes import Queued
from cruxd.protocol.wire import Route


class ListedSchedule(TypedDict):
    """A schedule. `next_at` is null while it is paused, and `item` is its latest thread."""

    name: str
    cron: str
    in_words: str
    timezone: str
    project: str
    task: str
    paused: bool
    next_at: float | None
    fired_at: float | None
    item: int | None


ADD_SCHEDULE = Route[ListedSchedule]("POST /api/schedules")
SCHEDULES = Route[list[ListedSchedule]]("GET /api/schedules")
RUN_SCHEDULE = Route[Queued]("POST /api/schedules/{name}/run")
PAUSE_SCHEDULE = Route[ListedSchedule]("POST /api/schedules/{name}/pause")
REMOVE_SCHEDULE = Route[ListedSchedule]("POST /api/schedules/{name}/remove")
