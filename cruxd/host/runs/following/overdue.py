"""Notices a run whose foreground supervisor holds its lock and has stopped acting, as on Ctrl-Z.

The daemon then supervises the run beside it. That is safe, because any number of callers may stop
a run at once, and only the first outcome that is saved or delivered counts.
"""

from collections.abc import Callable

import anyio

from cruxd.host.runs.ending.tombstones import Tombstones
from cruxd.host.runs.folder import RunFolder

PATIENCE = 2  # seconds between two looks, in which a supervisor that is awake will have acted


def _is_due(folder: RunFolder, tombstones: Tombstones) -> bool:
    if not ((spec := folder.spec()) and (pids := folder.pids(spec))):
        return False
    cancelled = folder.stopped() or tombstones.find(spec.item, spec.run)
    return bool(spec.is_late() or cancelled or not pids.worker.alive())


async def neglected(folder: RunFolder, tombstones: Tombstones, asked: Callable[[], bool]) -> None:
    """Returns once the run has needed its supervisor for a while. `asked` tells of a cancel.

    A run that is due at the first look may have been so for long. Waiting for a second look would
    put off its end for as long as the daemon kept being restarted.
    """
    was_due = True
    while True:
        due = asked() or _is_due(folder, tombstones)
        if due and was_due:
            return
        was_due = due
        await anyio.sleep(PATIENCE)
