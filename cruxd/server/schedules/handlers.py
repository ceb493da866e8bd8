"""Adding, listing, running, pausing and removing schedules."""

import json

from cruxd.protocol.runs.routes import Queued
from cruxd.protocol.schedules.operations import (
    AddSchedule,
    PauseSchedule,
    RemoveSchedule,
    RunSchedule,
    Schedules,
)
from cruxd.protocol.schedules.routes import ListedSchedule
from cruxd.server.hub import Caller, Handler
from cruxd.server.schedules import cron, firing
from cruxd.server.schedules.queries import (
    ADD_SCHEDULE,
    KEEP_FOR_SCHEDULE,
    RELEASE_FROM_SCHEDULE,
    REMOVE_SCHEDULE,
    SELECT_SCHEDULES,
    SET_NEXT_TIME,
    Schedule,
)
from cruxd.server.store import Tx
from cruxd.system.errors import Refusal
from cruxd.system.text import one_line


def _listed(schedule: Schedule) -> ListedSchedule:
    assert schedule.spawn.project and schedule.spawn.new
    return {
        "name": schedule.name,
        "cron": schedule.cron,
        "in_words": cron.in_words(schedule.cron),
        "timezone": schedule.timezone,
        "project": schedule.spawn.project,
        "task": one_line(schedule.spawn.new, 200),
        "paused": schedule.next_at is None,
        "next_at": schedule.next_at,
        "fired_at": schedule.fired_at,
        "item": schedule.item,
    }


def _begin_change(tx: Tx, caller: Caller) -> None:
    """An agent with a schedule of its own could start runs for ever, so only a human may."""
    if caller.kind != "human":
        raise Refusal("Only the owner may change a schedule. Ask with `crux need`.", "forbidden")
    tx.ring(firing.TOPIC)
    tx.ring("events")


async def _to_change(tx: Tx, caller: Caller, name: str) -> Schedule:
    _begin_change(tx, caller)
    if schedule := await tx.first(SELECT_SCHEDULES, name=name):
        return schedule
    raise Refusal(f"There is no schedule {name}. `cruxd schedule list` shows them.", "not_found")


async def add(tx: Tx, caller: Caller, op: AddSchedule) -> ListedSchedule:
    _begin_change(tx, caller)
    spawn = op.spawn
    if not (spawn.new and spawn.project) or spawn.item or spawn.resume or spawn.after or spawn.at:
        raise Refusal(
            "A schedule starts a new thread each time. Give its `spawn` a `new` and a `project`, "
            "and no `item`, `resume`, `after` or `at`.",
            "invalid",
        )
    if op.attempts and spawn.in_place:
        raise Refusal("Each attempt needs a worktree of its own. Leave out `in_place`.", "invalid")
    if await tx.first(SELECT_SCHEDULES, name=op.name):
        raise Refusal(
            f"There is already a schedule {op.name}.\n"
            f"Choose another name, or first run `cruxd schedule remove {op.name}`."
        )
    for upload in spawn.attach:
        if not await tx.first(KEEP_FOR_SCHEDULE, id=upload, name=op.name):
            raise Refusal(f"There is no upload {upload}. Upload the file again.", "not_found")
    added = await tx.one(
        ADD_SCHEDULE,
        name=op.name,
        cron=op.cron,
        timezone=op.timezone,
        next_at=cron.next_time(op.cron, op.timezone, tx.now),
        spawn=spawn.model_dump_json(exclude_defaults=True),
        attempts=json.dumps([attempt.model_dump() for attempt in op.attempts]),
    )
    return _listed(added)


async def list_schedules(tx: Tx, caller: Caller, op: Schedules) -> list[ListedSchedule]:
    found = await tx.all(SELECT_SCHEDULES, name=None)
    return [_listed(each) for each in found if caller.project in (None, each.spawn.project)]


async def run(tx: Tx, caller: Caller, op: RunSchedule) -> Queued:
    schedule = await _to_change(tx, caller, op.name)
    if busy := await firing.busy_thread(tx, schedule):
        raise Refusal(
            f"The last run of {op.name} is still open. `cruxd wait {busy.id}` follows it.",
            "run_open",
        )
    return await firing.fire(tx, schedule, caller)


async def pause(tx: Tx, caller: Caller, op: PauseSchedule) -> ListedSchedule:
    schedule = await _to_change(tx, caller, op.name)
    due = schedule.next_at or cron.next_time(schedule.cron, schedule.timezone, tx.now)
    return _listed(await tx.one(SET_NEXT_TIME, name=op.name, next_at=None if op.paused else due))


async def remove(tx: Tx, caller: Caller, op: RemoveSchedule) -> ListedSchedule:
    schedule = await _to_change(tx, caller, op.name)
    await tx.run(REMOVE_SCHEDULE, name=op.name)
    await tx.run(RELEASE_FROM_SCHEDULE, name=op.name)
    return _listed(schedule)


HANDLERS: list[Handler] = [add, list_schedules, run, pause, remove]
