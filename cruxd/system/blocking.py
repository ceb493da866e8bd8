"""Runs blocking work that may take minutes, without holding up the quick kind."""

from collections.abc import Callable
from typing import TypeVar

import anyio
from anyio.to_thread import run_sync

T = TypeVar("T")


async def in_own_thread(work: Callable[[], T]) -> T:
    """Runs `work` outside anyio's pool of 40 threads, which stopping and judging runs depend on.

    A caller that is cancelled returns at once, and the thread goes on by itself.
    """
    return await run_sync(work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
