"""Wakes the tasks that supervise runs, when a run writes or a tombstone may have come."""

from collections.abc import Iterator
from contextlib import contextmanager

from cruxd.host.runs.folder import RunFolder
from cruxd.system.bell import Bell
from cruxd.system.linux import watch


class Bells:
    def __init__(self, watcher: watch.Watcher) -> None:
        self._watcher = watcher
        self._bells: set[Bell] = set()

    def ring_all(self) -> None:
        """Call it when the tombstone store has changed."""
        for bell in self._bells:
            bell.ring()

    @contextmanager
    def for_tombstones(self) -> Iterator[Bell]:
        self._bells.add(bell := Bell())
        try:
            yield bell
        finally:
            self._bells.remove(bell)

    @contextmanager
    def for_run(self, folder: RunFolder) -> Iterator[Bell]:
        """Rings for tombstones too."""
        with (
            self.for_tombstones() as bell,
            self._watcher.on(folder.path, watch.WRITES, lambda _name: bell.ring()),
        ):
            yield bell
