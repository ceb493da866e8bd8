"""Keeps some of the disk in hand, so that a run can still be ended when the rest is full."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from cruxd.host.runs.folder import RunFolder
from cruxd.host.runs.starting.keeper import STDOUT_RESERVE
from cruxd.system.linux import disk

_RESERVE = 2 << 20  # enough for an outcome, and for the database's commit of it
_KEPT = 256 << 10  # of each end of a stream that filled the disk


def _is_short(state: Path) -> bool:
    return disk.free(state) < _RESERVE // 2


def set_aside(state: Path) -> None:
    """Makes the reserve, if it was used and there is room to spare again."""
    reserve = state / "reserve"
    if not reserve.exists() and disk.free(state) > 2 * _RESERVE:
        with suppress(OSError):
            disk.reserve(reserve, _RESERVE)


def release_if_short(state: Path) -> None:
    if _is_short(state):
        (state / "reserve").unlink(missing_ok=True)


def require(state: Path) -> None:
    """Raises the error of a full disk, if it is full."""
    if _is_short(state):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(state))


def stay_ahead_of(folder: RunFolder, written: int) -> int:
    """Keeps room for a report beyond a run's output. Returns the size at which to call it again."""
    with suppress(OSError):
        disk.reserve(folder.path / "stdout", written + 2 * STDOUT_RESERVE)
    return written + STDOUT_RESERVE


def make_if_short(folder: RunFolder, *, has_result: bool) -> bool:
    """Frees space on a full disk. Call it once the run has gone, or the run would take it.

    Returns whether the run's stdout had outgrown its first reserve, and so may have been cut short.
    """
    if not _is_short(folder.state):
        return False
    folder.release_reserve()
    # A result stays in stdout, where the next supervisor would need it after a crash.
    for name in ("stderr",) if has_result else ("stderr", "stdout"):
        disk.hollow(folder.path / name, _KEPT)
    release_if_short(folder.state)
    stdout = folder.path / "stdout"
    return stdout.exists() and stdout.stat().st_size >= STDOUT_RESERVE
