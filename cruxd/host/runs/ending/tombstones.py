"""The tombstone store, where a killer says that a death is no crash. Its format is public."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cruxd.contract.outcome import Cancel, Outcome
from cruxd.contract.verdict import TOMBSTONE_LIFE, Tombstone
from cruxd.host.runs.folder import RunFolder, Stopped
from cruxd.system import paths
from cruxd.system.errors import Refusal
from cruxd.system.json_store import JsonStore
from cruxd.system.linux import disk
from cruxd.system.text import clean, one_line

FILE = paths.tombstones_file().name
_NOTE = 10_000  # characters, so that no one tombstone can fill the store
_SHAPE = "its entry needs `note` and `actor` as strings, and `at` like 2027-01-02T09:00:00Z"


def _key(item: int | None, run: str) -> str:
    return f"{item or 0}:{run}"


def _parse(entry: Any) -> Tombstone | None:
    try:
        at = datetime.fromisoformat(entry["at"])
        cancel = Cancel(actor=one_line(entry["actor"]), note=clean(entry["note"][:_NOTE]))
        return Tombstone(cancel, at.replace(tzinfo=at.tzinfo or UTC).timestamp())
    except (TypeError, KeyError, ValueError, AttributeError, OverflowError):
        return None


def _entry(cancel: Cancel, *, late: bool) -> dict[str, object]:
    """Clocks are coarse and can jump, so `late` says outright that the death came first."""
    at = datetime.fromtimestamp(time.time(), UTC).isoformat().replace("+00:00", "Z")
    entry: dict[str, object] = {"actor": cancel.actor, "note": cancel.note[:_NOTE], "at": at}
    return entry | {"late": True} if late else entry


def _record_in_folder(folder: RunFolder, cancel: Cancel) -> bool:
    """A live run's own record of its stop does a tombstone's job, and needs no room or lock."""
    with suppress(OSError):
        if (spec := folder.spec()) and (pids := folder.pids(spec)) and pids.worker.alive():
            folder.record_stop(Stopped(why="tombstone", cancel=cancel))
            return True
    return False


class Tombstones:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._store = JsonStore(paths.tombstones_file())

    def find(self, item: int | None, run: str) -> Cancel | None:
        """The cancel that a live run should be stopped for."""
        stone = _parse(self._store.read().get(_key(item, run)))
        return stone.cancel if stone and time.time() - stone.at < TOMBSTONE_LIFE else None

    def place(self, item: int | None, run: str, cancel: Cancel) -> bool:
        """Returns once it is on disk; False if the run has its outcome already."""
        folder = RunFolder(self._state, run)
        try:
            with self._store.edit() as entries:
                if folder.outcome():
                    return False
                if not self.find(item, run):
                    entries[_key(item, run)] = _entry(cancel, late=folder.has_exited())
        except OSError as error:
            passing = disk.is_full(error) or isinstance(error, TimeoutError)
            if passing and _record_in_folder(folder, cancel):
                return True
            raise Refusal(
                f"Cannot write the tombstone to {self._store.path}: {error.strerror or error}.\n"
                "The worker was not signalled. Fix that, and cancel again."
            ) from None
        return True

    def settle(
        self, item: int | None, run: str, save: Callable[[Tombstone | None], Outcome]
    ) -> Outcome:
        """Reads a run's tombstone, saves its outcome and deletes it, in one hold of the lock."""
        with self._locked_if_possible() as entries:
            stone = _parse(entries.get(_key(item, run)))
            if not stone and (self._store.fault or _key(item, run) in entries):
                self._warn(item, run, self._store.fault or _SHAPE)
            if stone and entries.pop(_key(item, run)).get("late"):
                stone = Tombstone(stone.cancel, math.inf)
            outcome = save(stone)
            self._sweep(entries)
        return outcome

    def _warn(self, item: int | None, run: str, cause: str) -> None:
        import structlog  # imported late, so that `cruxd cancel` starts quickly

        structlog.get_logger().warning(
            "tombstone_unreadable", item=item, run=run, path=str(self._store.path), cause=cause
        )

    def unless_placed(self, item: int | None, run: str, act: Callable[[], None]) -> bool:
        """Acts if the run has no tombstone, and lets none be placed meanwhile."""
        with self._locked_if_possible():
            if clear := not self.find(item, run):
                act()
        return clear

    @contextmanager
    def _locked_if_possible(self) -> Iterator[dict[str, Any]]:
        """A store that cannot be locked, read or saved must not hold up an outcome."""
        with ExitStack() as stack:
            try:
                entries = stack.enter_context(self._store.edit())
            except OSError:
                entries = self._store.read()
            yield entries
            with suppress(OSError):  # a leftover names a finished run, and does no harm
                stack.close()

    def _sweep(self, entries: dict[str, Any]) -> None:
        """Drops expired tombstones, except for open runs, which are judged as of their exit."""
        for key, entry in list(entries.items()):
            stone, run = _parse(entry), key.partition(":")[2]
            expired = stone and time.time() - stone.at >= TOMBSTONE_LIFE
            if expired and run.isalnum() and not RunFolder(self._state, run[:32]).path.exists():
                del entries[key]
