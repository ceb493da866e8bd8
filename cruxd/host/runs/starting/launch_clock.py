"""Remembers when a run's launch first began, in case that launch is cut short and made again.

A killed daemon or a full disk sends a run back to the queue. If each new launch had the whole
timeout, a checkout that hangs could outlast its deadline any number of times.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from cruxd.host.runs.folder import RunFolder
from cruxd.system.linux.processes import boot_id

# The run may have waited in the queue meanwhile, so a new launch gets at least this share.
_LEAST_SHARE = 0.1


def deadline(folder: RunFolder, timeout: float) -> float:
    """The monotonic time by which the run's worktree must be made."""
    record, now = _record(folder), time.monotonic()
    began = now
    with suppress(OSError):
        try:
            os.symlink(f"{boot_id()} {now}", record)  # A short link needs no room on a full disk.
        except FileExistsError:
            boot, _, first = os.readlink(record).partition(" ")
            began = float(first) if boot == boot_id() else now
    return max(began + timeout, now + timeout * _LEAST_SHARE)


def forget(folder: RunFolder) -> None:
    _record(folder).unlink(missing_ok=True)


def _record(folder: RunFolder) -> Path:
    """It is outside the run's folder, which is deleted when the run goes back to the queue."""
    return folder.state / "runs" / f"{folder.run}.launching"
