"""Cancels a run on its own host, with no need of the server or of the run's supervisor."""

from pathlib import Path

from cruxd.contract.outcome import Cancel
from cruxd.host.runs.ending import stopping
from cruxd.host.runs.ending.tombstones import Tombstones
from cruxd.host.runs.folder import Pids, RunFolder, Stopped, open_runs_of
from cruxd.system.errors import Refusal


async def cancel_here(state: Path, item: int, cancel: Cancel) -> str | None:
    """Stops the thread's run if it is on this host and has not ended, and returns its id."""
    for folder in open_runs_of(state, item):
        if (spec := folder.spec()) and Tombstones(state).place(item, folder.run, cancel):
            if pids := folder.pids(spec):
                await _stop(folder, pids, cancel)
            # With no record, it was given back before its launch, and another host may take it.
            return folder.run if folder.spec() else None
    return None


async def _stop(folder: RunFolder, pids: Pids, cancel: Cancel) -> None:
    try:
        await stopping.stop(folder, pids, Stopped(why="tombstone", cancel=cancel))
    except FileNotFoundError:
        pass  # its supervisor was quicker
    except OSError as error:
        raise Refusal(
            f"Cannot record the stop in {folder.path}: {error.strerror}.\n"
            "The worker was not signalled. Its supervisor will stop it once that is fixed."
        ) from None
