"""Asking which threads and runs `gc` may clear away."""

from cruxd.protocol.base import Number, Operation, Word
from cruxd.protocol.branches import routes


class FinishedAmong(Operation):
    """Which of these threads and runs are known to be finished. The others may be unknown."""

    route, replayable = routes.FINISHED_AMONG, False
    items: tuple[Number, ...] = ()
    runs: tuple[Word, ...] = ()
