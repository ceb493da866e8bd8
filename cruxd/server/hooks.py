"""Lets other features take part in checks and merges. features.py names the functions.

Each function runs in the transaction of its cause, so it takes effect exactly once. It is given a
thread that has been saved, and saves any change that it makes to it.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from cruxd.protocol.checks.routes import Checks
from cruxd.server.store import Tx
from cruxd.server.threads.threads import Thread


@dataclass(frozen=True)
class Hooks:
    """Whoever opens the database gives it these, and each transaction has them as `tx.hooks`."""

    # These are called each time that a thread's checks settle, whatever they found.
    on_settled: tuple[Callable[[Tx, Thread, Checks], Awaitable[None]], ...]

    # These are called once a thread's head is found in its target, whether cruxd or the user merged
    # it. The last argument is the name of whoever asked for the merge.
    on_merged: tuple[Callable[[Tx, Thread, str], Awaitable[None]], ...]

    # `merge --ready` leaves out a thread for which one of these gives a reason.
    left_to_owner: tuple[Callable[[Tx, Thread], Awaitable[str | None]], ...]
