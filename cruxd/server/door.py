"""Listens for connections, and hangs up on those that hold a descriptor and get nowhere.

A connection is on the clock while the server waits for its client: for a request, for the rest of
one, or to take a reply. It is off the clock while its handler runs, so a long poll is not cut.
"""

import asyncio
import resource
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

PATIENCE = 25.0  # seconds for which a client may make no headway
_HEADWAY = 4096  # bytes

Listen = Callable[[Callable[[], web.RequestHandler]], Awaitable[asyncio.Server]]


class Clocks:
    """The connections whose clients are being waited for, the longest wait first."""

    def __init__(self) -> None:
        self._timers: dict[web.RequestHandler, asyncio.TimerHandle] = {}
        # The rest of the descriptors are left for runs, the database and the other listener.
        self._most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4

    def start(self, client: web.RequestHandler, received: Callable[[], int] = lambda: 0) -> None:
        def moved() -> int:
            unsent = client.transport.get_write_buffer_size() if client.transport else 0
            return received() - unsent

        def look(before: int) -> None:
            if abs(moved() - before) >= _HEADWAY:
                self.start(client, received)
            else:
                self._hang_up(client)

        self.stop(client)
        self._timers[client] = asyncio.get_running_loop().call_later(PATIENCE, look, moved())
        if len(self._timers) > self._most:
            self._hang_up(next(iter(self._timers)))

    def stop(self, client: web.RequestHandler) -> None:
        if timer := self._timers.pop(client, None):
            timer.cancel()

    def _hang_up(self, client: web.RequestHandler) -> None:
        self.stop(client)
        if client.transport:
            client.transport.abort()

    def watch(self, app: web.Application) -> None:
        @web.middleware
        async def off_the_clock(request: web.Request, handler: Handler) -> web.StreamResponse:
            client, body, handling = request.protocol, request.content, True
            if body.is_eof():
                self.stop(client)
            else:
                self.start(client, lambda: body.total_bytes)
                body.on_eof(lambda: self.stop(client) if handling else None)
            try:
                return await handler(request)
            finally:
                handling = False
                self.start(client)

        app.middlewares.insert(0, off_the_clock)


class Door(web.BaseSite):
    """A listener whose connections are on the clock from the start."""

    def __init__(self, runner: web.AppRunner, clocks: Clocks, listen: Listen) -> None:
        super().__init__(runner)
        self._clocks, self._listen = clocks, listen

    @property
    def name(self) -> str:
        return "cruxd"

    async def start(self) -> None:
        await super().start()
        self._server = await self._listen(self._admit)

    def _admit(self) -> web.RequestHandler:
        assert self._runner.server
        self._clocks.start(client := self._runner.server())
        return client
