"""Asking which threads and runs `gc` may clear away."""

from cruxd.protocol.base import Number, Operation, Word
from cruxd.protocol.branches import routes


class FinishedAmong(Operation):
    """Which of these threads and runs are known to be finished. The others may be unknown."""

    route, replayable = routes.FINISHED_AMONG, False
    items: tuple[Number, ...] = ()
    runs: tuple[Word, ...] = ()


class OpenAmong(Operation):
    """Which of these threads are open, or have a run that its host has yet to deliver."""

    route, replayable = routes.OPEN_AMONG, False
    items: tuple[Number, ...]
