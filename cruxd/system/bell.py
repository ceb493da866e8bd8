"""A wake-up that cannot be missed: a ring with nobody waiting is kept for the next wait."""

import asyncio


class Bell:
    def __init__(self) -> None:
        self._rung = False
        self._waiter: asyncio.Future[None] | None = None

    def ring(self) -> None:
        self._rung = True
        self._wake()

    async def wait(self, timeout: float | None = None) -> bool:
        """True if it was rung, False if the time ran out. For one waiter at a time."""
        if not self._rung:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            timer = None if timeout is None else loop.call_later(max(timeout, 0.001), self._wake)
            try:
                await self._waiter
            finally:
                if timer:
                    timer.cancel()
        rung, self._rung = self._rung, False
        return rung

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
