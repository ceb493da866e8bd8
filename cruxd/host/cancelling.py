"""Cancels a run on its own host, with no need of the server or of the run's supervisor."""

from contextlib import suppress
from pathlib import Path

from cruxd.contract.outcome import Cancel
from cruxd.host import stopping
from cruxd.host.folder import Stopped, open_runs
from cruxd.host.tombstones import Tombstones


async def cancel_here(state: Path, item: int, cancel: Cancel) -> str | None:
    """Stops the thread's run if it is on this host and has not ended, and returns its id."""
    for folder in open_runs(state):
        spec = folder.spec()
        if spec and spec.item == item and Tombstones(state).place(item, folder.run, cancel):
            if pids := folder.pids(spec):
                with suppress(FileNotFoundError):  # its supervisor was quicker
                    await stopping.stop(folder, pids, Stopped(why="tombstone", cancel=cancel))
            return folder.run
    return None
