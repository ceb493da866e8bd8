"""Fires the schedules that are due, and closes the threads that found nothing to do.

One transaction queues the run and moves the schedule's next time past the present. So a time fires
once, whatever restarts and however many servers look, and the times missed in a sleep fire as one.
"""

from dataclasses import replace
from functools import partial

from cruxd.contract.outcome import Outcome
from cruxd.protocol.runs.batches import SpawnMany, Task
from cruxd.protocol.runs.routes import Queued
from cruxd.server.hub import Caller, Hub
from cruxd.server.reactions.reactions import Reactor
from cruxd.server.runs import batches
from cruxd.server.runs.rows import Run
from cruxd.server.schedules import cron
from cruxd.server.schedules.queries import MARK_FIRED, SELECT_SCHEDULES, SET_NEXT_TIME, Schedule
from cruxd.server.siblings import records as siblings
from cruxd.server.store import Tx
from cruxd.server.store.wakeups import Listener
from cruxd.server.threads import threads
from cruxd.server.threads.closing import close
from cruxd.server.threads.threads import Thread
from cruxd.system.errors import Refusal

TOPIC = "schedules"
# A timer stands still while the machine sleeps, so the wall clock is read at least this often.
_LOOK = 30


async def duty(hub: Hub, account: int, listener: Listener | None = None) -> float | None:
    async def times(tx: Tx) -> dict[str, float]:
        tx.watch(TOPIC)
        found = await tx.all(SELECT_SCHEDULES, name=None)
        return {each.name: each.next_at - tx.now for each in found if each.next_at}

    waits = await hub.db.transact(account, times, writes=False, listener=listener)
    for name in [name for name, wait in waits.items() if wait <= 0]:
        try:
            await hub.db.transact(account, partial(_fire_if_due, name, None))
        except Refusal as refusal:  # All was rolled back, so the time has yet to be moved on.
            await hub.db.transact(account, partial(_fire_if_due, name, refusal))
    return min(_LOOK, *waits.values()) if waits else None


async def _fire_if_due(name: str, refused: Refusal | None, tx: Tx) -> None:
    schedule = await tx.first(SELECT_SCHEDULES, name=name)
    if not (schedule and schedule.next_at and schedule.next_at <= tx.now):
        return
    next_at = cron.next_time(schedule.cron, schedule.timezone, tx.now)
    await tx.run(SET_NEXT_TIME, name=name, next_at=next_at)
    if refused:
        await threads.alert(tx, f"The schedule {name} could not start", str(refused))
    elif busy := await busy_thread(tx, schedule):
        text = "Its next time came while this was still under way, so that time was skipped."
        await threads.post(tx, busy, "note", _byline(name), text)
    else:
        await fire(tx, schedule, Caller(tx.account, "user", kind="schedule"))


def _byline(name: str) -> str:
    return f"schedule-{name}"


async def busy_thread(tx: Tx, schedule: Schedule) -> Thread | None:
    """A thread from the schedule's last time that still has an open run."""
    items = [schedule.item, *await siblings.of(tx, schedule.item)] if schedule.item else []
    last = [await threads.load(tx, item) for item in items]
    return next((thread for thread in last if thread.run), None)


async def fire(tx: Tx, schedule: Schedule, cause: Caller) -> Queued:
    spawn = schedule.spawn.model_copy(update={"title": schedule.spawn.title or schedule.name})
    options = [spawn.options.model_copy(update=dict(attempt)) for attempt in schedule.attempts]
    first, *others = [spawn.model_copy(update={"options": each}) for each in options] or [spawn]
    tasks = [Task(name=schedule.name, spawn=first)]
    tasks += [Task(name=schedule.name, spawn=other, sibling_of=0) for other in others]
    caller = replace(cause, name=_byline(schedule.name))
    queued = (await batches.spawn_many(tx, caller, SpawnMany(tasks=tuple(tasks))))["queued"]
    for run in queued:
        await REACTOR.follow(tx, run["item"])
    await tx.run(MARK_FIRED, name=schedule.name, item=queued[0]["item"])
    return Queued(item=queued[0]["item"], run=queued[0]["run"], project=queued[0]["project"])


async def _close_if_nothing_to_do(tx: Tx, run: Run, outcome: Outcome) -> None:
    assert run.item
    thread = await threads.load(tx, run.item)
    taken_up_by_a_human = run.resume_run and not run.unattended
    if outcome.ending != "reported" or run.kind != "worker" or taken_up_by_a_human:
        return
    changed = outcome.diffstat or outcome.dirty or outcome.git_pending or outcome.git_trouble
    if not (changed or thread.closed or thread.run or thread.open_needs):
        # Without a worktree it may have committed, or changed files that no git keeps track of.
        left = "no changes" if outcome.worktree else "nothing to merge"
        note = f"The scheduled run left {left} and needs nothing, so its thread is closed."
        await close(tx, thread, "supervisor", note=note, status=f"reported; {left}", drop=False)


REACTOR = Reactor("schedules", _close_if_nothing_to_do)
