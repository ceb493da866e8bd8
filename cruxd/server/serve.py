"""Brings the server up: its database, its listeners and its duties."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import anyio
import structlog
from aiohttp import web

from cruxd.config import Config
from cruxd.server import api, duties
from cruxd.server.hub import NO_ACCOUNT, Hub
from cruxd.server.ops.accounts import ensure_first
from cruxd.server.store import database_at
from cruxd.system import identity, paths
from cruxd.system.errors import Refusal

log = structlog.get_logger()


class Server:
    def __init__(self, hub: Hub, stack: AsyncExitStack) -> None:
        self.hub = hub
        self._stack = stack
        self._private: web.AppRunner | None = None
        self.address: str | None = None  # of the TCP listener, once there is one

    async def _runner(self, app: web.Application) -> web.AppRunner:
        # Long polls are simply cut at shutdown, as a crash would cut them.
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        self._stack.push_async_callback(_shielded_cleanup, runner)
        return runner

    async def listen_privately(self, state: Path) -> None:
        self._private = await self._runner(api.application(self.hub, private=True))
        await web.UnixSite(self._private, paths.socket_address(state), backlog=1024).start()
        os.chmod(state / "crux.sock", 0o600)

    async def listen(self, address: str) -> None:
        """On `HOST:PORT`, or on loopback if only a port is given."""
        host, _, port = address.rpartition(":")
        host = host.strip("[]") or "127.0.0.1"
        if not (port.isdecimal() and int(port) < 65536):
            raise Refusal(f"Cannot listen on {address!r}. Write HOST:PORT, like 127.0.0.1:7420.")
        runner = await self._runner(api.application(self.hub, private=False))
        try:
            await web.TCPSite(runner, host, int(port), backlog=1024).start()
        except OSError as error:
            raise Refusal(f"Cannot listen on {address}: {error.strerror}.") from None
        self.address = f"{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
        log.info("listening", address=self.address)

    async def is_needed(self) -> bool:
        """Whether anything would be left waiting if it exited now."""
        assert self._private and self._private.server
        if self.address or len(self._private.server.connections) > 1:  # one is the host's own
            return True
        pending = await self.hub.db.transact(
            NO_ACCOUNT, lambda tx: tx.first("accounts.anything_pending"), writes=False
        )
        return pending is not None


async def _shielded_cleanup(runner: web.AppRunner) -> None:
    with anyio.CancelScope(shield=True):
        await runner.cleanup()


@asynccontextmanager
async def serving(
    state: Path, config: Callable[[], Config], listen: str | None, database: str | None
) -> AsyncIterator[Server]:
    settings = config().server
    db = database_at(database or settings.database or str(state / "crux.db"))
    async with AsyncExitStack() as stack:
        stack.enter_context(identity.sole(state, "server"))
        await stack.enter_async_context(db.open())
        await db.transact(NO_ACCOUNT, ensure_first)
        server = Server(Hub(db, config, identity.folder_id(state)), stack)
        if address := listen or settings.listen:
            await server.listen(address)
        await server.listen_privately(state)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(duties.attend, server.hub)
            yield server
            tasks.cancel_scope.cancel()
