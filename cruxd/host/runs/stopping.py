"""Ends every process of a run, and no other: TERM, then KILL."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGTERM, Signals

import anyio

from cruxd.host.runs.folder import Pids, RunFolder, Stopped
from cruxd.system import files, identity
from cruxd.system.linux.processes import Marks, Process
from cruxd.system.linux.watch import exited

GRACE = 5
MARKS = Marks("CRUX_MARK_")


def _members(folder: RunFolder) -> set[Process]:
    """Every Bash call leaves the process group, so go by the mark, the scope, and descent."""
    found = MARKS.carrying(folder.run)
    if folder.run in (scope := folder.read("cgroup").decode().strip()):
        for procs in Path("/sys/fs/cgroup", scope.lstrip("/")).glob("**/cgroup.procs"):
            with suppress(OSError):  # it goes when its last process does
                listed = {p for pid in procs.read_text().split() if (p := Process.find(int(pid)))}
                found |= {p for p in listed if str(p.pid) in procs.read_text().split()}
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
    with files.locked(folder.path / "term") as record:
        if sent_at := os.read(record, 100):
            return time.monotonic() - float(sent_at)
        worker.send(SIGTERM, SIGCONT)
        with suppress(OSError):
            os.write(record, str(time.monotonic()).encode())
    return 0


async def stop(folder: RunFolder, pids: Pids, why: Stopped) -> None:
    """Records the stop, then carries it out. Any number of callers may do so at once."""
    if not pids.worker.alive():
        return
    folder.record_stop(why)
    # Taken now: a child that has cleared its environment is known only while it has its parent.
    family = _with_descendants(folder, [pids.worker])
    deadline = anyio.current_time() + GRACE - _since_term(folder, pids.worker)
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
    left = set(known)
    for _ in range(30):
        left = {
            p for p in left | _members(folder) if p != keeper and p.alive() and p.send(*signals)
        }
        if not left:
            return
        await _all_exited(left, anyio.current_time() + grace)
        signals, grace = (SIGKILL,), 1
    import structlog  # off the path of `cancel`

    unkillable = [process.pid for process in left]
    structlog.get_logger().warning("processes_unkillable", run=folder.run, pids=unkillable)
