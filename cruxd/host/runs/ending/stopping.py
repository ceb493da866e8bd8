"""Ends every process of a run, and no other: TERM, then KILL.

Scanning /proc, waiting for a lock and fsync can each take long, so they run in threads.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from signal import SIGCONT, SIGKILL, SIGTERM, Signals

import anyio
from anyio.to_thread import run_sync

from cruxd.host.runs.folder import Pids, RunFolder, Stopped
from cruxd.system import files, identity
from cruxd.system.linux import cgroups
from cruxd.system.linux.processes import Marks, Process
from cruxd.system.linux.watch import exited

GRACE = 5
_UNKILLABLE = 3  # seconds after KILL in which a process must have gone
MARKS = Marks("CRUX_MARK_")


def _members(folder: RunFolder) -> set[Process]:
    """Finds a run's processes by mark, scope and descent, as tools leave its process group."""
    found = MARKS.carrying(folder.run)
    if folder.run in (scope := folder.read("cgroup").decode().strip()):
        found |= cgroups.members(scope)
    return _with_descendants(folder, found)


def _with_descendants(folder: RunFolder, processes: Iterable[Process]) -> set[Process]:
    found, pending = set(), list(processes)
    # A worker's `crux` may have started the daemon. Neither that nor its runs are this run's.
    daemon = identity.holder(folder.state, "daemon") if pending else None
    while pending:
        if (process := pending.pop()) not in found and process != daemon:
            found.add(process)
            pending += process.children()
    return found


async def _all_exited(processes: Iterable[Process], deadline: float) -> None:
    with anyio.CancelScope(deadline=deadline):
        for process in processes:
            await exited(process)


def _since_term(folder: RunFolder, worker: Process) -> float:
    """Sends TERM unless someone has, and returns the seconds since. So no crash resets the grace.

    It goes to the worker alone, and once, so that it can still print a report that it holds.
    """
    try:
        with files.locked(folder.path / "term", patience=1) as record:
            if sent_at := os.read(record, 100):
                return time.monotonic() - float(sent_at)
            worker.send(SIGTERM, SIGCONT)
            with suppress(OSError):
                os.write(record, str(time.monotonic()).encode())
    except OSError:  # The lock's holder is suspended, or the file cannot be made.
        worker.send(SIGTERM, SIGCONT)
    return 0


def _begin_stop(folder: RunFolder, worker: Process, why: Stopped) -> tuple[set[Process], float]:
    """Records the stop and sends TERM. Returns the worker's family, and the grace that is left."""
    folder.record_stop(why)
    # A child that has cleared its environment can be found only while its parent lives.
    family = _with_descendants(folder, [worker])
    return family, GRACE - _since_term(folder, worker)


def _signal_survivors(
    folder: RunFolder, known: set[Process], keeper: Process | None, signals: Iterable[Signals]
) -> set[Process]:
    """Signals the run's live processes, and returns those that it was allowed to signal."""
    return {p for p in known | _members(folder) if p != keeper and p.alive() and p.send(*signals)}


async def stop(folder: RunFolder, pids: Pids, why: Stopped) -> None:
    """Records the stop, then carries it out. Any number of callers may do so at once."""
    if not pids.worker.alive():
        return
    family, grace = await run_sync(_begin_stop, folder, pids.worker, why)
    deadline = anyio.current_time() + grace
    await _all_exited([pids.worker], deadline)
    pids.worker.send(SIGKILL)
    pids.keeper.send(SIGCONT)
    await _all_exited([pids.keeper], max(deadline, anyio.current_time()) + 1)
    await sweep(folder, pids.keeper, family, max(deadline - anyio.current_time(), 0.5))


async def sweep(
    folder: RunFolder,
    keeper: Process | None = None,
    known: Iterable[Process] = (),
    grace: float = GRACE,
) -> None:
    """Ends what the worker left behind. The keeper is spared, to write the exit status."""
    signals: tuple[Signals, ...] = (SIGTERM, SIGCONT)
    left, killed = set(known), False
    give_up = anyio.current_time() + grace + _UNKILLABLE
    while anyio.current_time() < give_up or not killed:
        left = await run_sync(_signal_survivors, folder, left, keeper, signals)
        if not left:
            return
        killed = SIGKILL in signals
        await _all_exited(left, anyio.current_time() + grace)
        signals, grace = (SIGKILL,), 1
    import structlog  # imported late, so that `cruxd cancel` starts quickly

    unkillable = [process.pid for process in left]
    structlog.get_logger().warning("processes_unkillable", run=folder.run, pids=unkillable)
