"""The tombstone store, where a killer says that a death is no crash. Its format is public."""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cruxd.contract.outcome import Cancel, Outcome
from cruxd.contract.verdict import TOMBSTONE_LIFE, Tombstone
from cruxd.host.folder import RunFolder
from cruxd.system import paths
from cruxd.system.errors import Refusal
from cruxd.system.store import JsonStore
from cruxd.system.text import clean, one_line

FILE = "cancelled.json"


def _key(item: int | None, run: str) -> str:
    return f"{item or 0}:{run}"


def _parse(entry: Any) -> Tombstone | None:
    try:
        at = datetime.fromisoformat(entry["at"])
        cancel = Cancel(actor=one_line(entry["actor"]), note=clean(entry["note"][:10_000]))
        return Tombstone(cancel, at.replace(tzinfo=at.tzinfo or UTC).timestamp())
    except (TypeError, KeyError, ValueError, AttributeError, OverflowError):
        return None


class Tombstones:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._store = JsonStore(paths.config_dir() / FILE)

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
                if spec := folder.spec():
                    folder.notice_lost_exit(spec)
                if not self.find(item, run):
                    at = datetime.now(UTC).isoformat().replace("+00:00", "Z")
                    entries[_key(item, run)] = cancel.model_dump() | {"at": at}
        except OSError as error:
            raise Refusal(
                f"Cannot write the tombstone to {self._store.path}: {error.strerror or error}.\n"
                "The worker was not signalled. Fix that, and cancel again."
            ) from None
        return True

    def settle(
        self, item: int | None, run: str, save: Callable[[Tombstone | None], Outcome]
    ) -> Outcome:
        """Reads a run's tombstone, saves its outcome and deletes it, in one hold of the lock."""
        with ExitStack() as stack:
            try:
                entries = stack.enter_context(self._store.edit())
            except OSError:  # a store that cannot be locked or read must not hold up an outcome
                entries = self._store.read()
            stone = _parse(entries.get(_key(item, run)))
            outcome = save(stone)
            if stone:
                del entries[_key(item, run)]
            self._sweep(entries)
            with suppress(OSError):  # the outcome is safe, and a leftover names a finished run
                stack.close()
        return outcome

    def _sweep(self, entries: dict[str, Any]) -> None:
        """Spares those of runs yet to be judged, as a tombstone's age is taken at the exit."""
        for key, entry in list(entries.items()):
            stone, run = _parse(entry), key.partition(":")[2]
            expired = stone and time.time() - stone.at >= TOMBSTONE_LIFE
            if expired and run.isalnum() and not RunFolder(self._state, run[:32]).path.exists():
                del entries[key]
