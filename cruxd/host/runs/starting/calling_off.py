"""Does the slow work of a launch, such as a checkout, until a cancel or the deadline ends it."""

import asyncio
import time
from collections.abc import Callable
from threading import Event
from typing import TypeVar

from anyio.to_thread import run_sync

from cruxd.host.runs.ending import stopping
from cruxd.host.runs.ending.tombstones import Tombstones
from cruxd.host.runs.folder import RunFolder, Spec, Stopped
from cruxd.host.runs.starting import launch_clock
from cruxd.system import children
from cruxd.system.bell import Bell
from cruxd.system.blocking import in_own_thread

T = TypeVar("T")

UNDO_PATIENCE = 5  # seconds for a launch that was called off to clean up after itself


async def unless_stopped(
    folder: RunFolder,
    spec: Spec,
    timeout: float,
    tombstones: Tombstones,
    bell: Bell,
    work: Callable[[], T],
) -> T | None:
    """None if the work was called off. `bell` must ring when a tombstone may have come."""
    called_off, deadline = Event(), launch_clock.deadline(folder, timeout)

    def carry_out() -> T:
        children.CALLED_OFF.set(called_off)
        # If this process is killed, the next supervisor's sweep ends a git that hangs.
        children.MARK.set(stopping.MARKS.variable(spec.run))
        return work()

    job = asyncio.ensure_future(in_own_thread(carry_out))
    job.add_done_callback(lambda _: bell.ring())
    try:
        while not (job.done() or tombstones.find(spec.item, spec.run)):
            left = deadline - time.monotonic() if timeout else None
            if left is not None and left <= 0:
                await run_sync(folder.begin, spec)
                await run_sync(folder.record_stop, Stopped(why="deadline"))
                break
            await bell.wait(left)
        if job.done():
            return job.result()
        called_off.set()
        await asyncio.wait([job], timeout=UNDO_PATIENCE)
        return None
    finally:
        called_off.set()  # A full disk may have kept the deadline from being recorded.
        if not job.cancel() and not job.cancelled():
            job.exception()  # Work that was called off fails, and asyncio would log that.
