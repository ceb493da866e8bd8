"""Brings the server up: its database, its listeners and its duties."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import anyio
import structlog
from aiohttp import web

from cruxd.config import Config
from cruxd.protocol.web.operations import Listen
from cruxd.server import api, door, duties, features
from cruxd.server.accounts.handlers import ensure_first
from cruxd.server.accounts.queries import ANYTHING_PENDING
from cruxd.server.hub import NO_ACCOUNT, Hub
from cruxd.server.store import database_at
from cruxd.server.store.database import HIGHEST_THREAD
from cruxd.server.web import app as page
from cruxd.system import identity, paths
from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.files import publish

log = structlog.get_logger()

_USUAL_PORT = 7420
# A browser sends the cookies of every app on this machine, whatever its port, in one header.
_LONGEST_HEADER = 256 * 1024


class Server:
    def __init__(self, hub: Hub, state: Path, listen: str | None) -> None:
        self.hub = hub
        self._state = state
        self._configured = listen
        self._port_file = state / "web.port"  # there for as long as `cruxd web` wants a listener
        self._private: web.AppRunner | None = None
        self._public: web.AppRunner | None = None
        self._switching = anyio.Lock()

    async def open(self) -> None:
        if self._configured:
            await self._listen(self._configured)
        elif self._port_file.exists():
            try:
                await self._listen(self._port_file.read_text().strip())
            except Refusal as refusal:  # workers need their daemon more than anyone needs the page
                log.warning("page_not_served", error=str(refusal))
        app = api.application(self.hub, private=True)
        app.router.add_route(Listen.route.method, Listen.route.template, self._switch)
        on_socket = asyncio.get_running_loop().create_unix_server
        address = paths.socket_address(self._state)
        self._private = await _serve(app, partial(on_socket, path=address, backlog=1024))
        os.chmod(self._state / "crux.sock", 0o600)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            for runner in filter(None, (self._private, self._public)):
                await runner.cleanup()

    async def _listen(self, address: str) -> None:
        """Replaces any TCP listener with one on `HOST:PORT`. A bare port means loopback."""
        host, _, port = address.rpartition(":")
        if not (port.isdecimal() and int(port) < 65536):
            raise Refusal(f"Cannot listen on {address!r}. Write HOST:PORT, like 127.0.0.1:7420.")
        app = api.application(self.hub, private=False)
        page.mount(app, self.hub)
        on_port, host = asyncio.get_running_loop().create_server, host.strip("[]") or "127.0.0.1"
        try:
            runner = await _serve(app, partial(on_port, host=host, port=int(port), backlog=1024))
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno == errno.EADDRINUSE else error.strerror
            raise Refusal(f"Cannot listen on {address}: {cause}.") from None
        await self._stop_listening()
        self._public = runner
        log.info("listening", address=self.address)

    async def _stop_listening(self) -> None:
        runner, self._public = self._public, None
        if runner:
            await runner.cleanup()

    @property
    def address(self) -> str | None:
        """The `HOST:PORT` of the TCP listener, if there is one."""
        if not self._public:
            return None
        host, port = self._public.addresses[0][:2]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    async def _switch(self, request: web.Request) -> web.Response:
        """The one operation that is about this process, and so has no transaction."""
        if (await api.caller_of(request, self.hub, private=True)).role not in Listen.roles:
            raise Refusal(
                "A token does not allow this: only the server's own user may.", "forbidden"
            )
        op = await api.asked(request, Listen)
        if self._configured and (op.port is not None or not op.on):
            raise Refusal(
                f"The server listens on {self._configured} because `server.listen` or --listen "
                "says so.\nChange that, and restart it."
            )
        async with self._switching:
            if not op.on:
                self._port_file.unlink(missing_ok=True)
                await self._stop_listening()
            elif not self._configured:
                await self._listen_on_loopback(op.port)
        return api.reply({"address": self.address})

    async def _listen_on_loopback(self, port: int | None) -> None:
        if self._public and port in (None, self._public.addresses[0][1]):
            return
        if port is not None:
            await self._listen(str(port))
        elif self._port_file.exists():  # a proxy may point at that port, so take no other
            try:
                await self._listen(self._port_file.read_text().strip())
            except Refusal as refusal:
                raise Refusal(f"{refusal}\nFree that port, or choose one with --port.") from None
        else:
            try:
                await self._listen(str(_USUAL_PORT))
            except Refusal:  # another user of this machine has it
                await self._listen("0")
        assert self._public
        publish(self._port_file, f"{self._public.addresses[0][1]}\n".encode())

    async def is_needed(self) -> bool:
        """Whether anything would be left waiting if it exited now."""
        assert self._private and self._private.server
        if self.address or self._private.server.connections:
            return True
        pending = await self.hub.db.transact(
            NO_ACCOUNT, lambda tx: tx.first(ANYTHING_PENDING), writes=False
        )
        return pending is not None


async def _serve(app: web.Application, listen: door.Listen) -> web.AppRunner:
    clocks = door.Clocks()
    clocks.watch(app)

    async def hang_up(_app: web.Application) -> None:
        """Cuts the long polls at shutdown, as a crash would, after a moment for other requests.

        aiohttp's own timeout could cut them, but it logs a fault if a handler ends just then.
        """
        await asyncio.sleep(0.1 if runner.server and runner.server.connections else 0)
        for connection in runner.server.connections if runner.server else ():
            if connection.transport:
                connection.transport.abort()

    app.on_shutdown.append(hang_up)
    runner = web.AppRunner(
        app,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=3,
        max_field_size=_LONGEST_HEADER,
    )
    await runner.setup()
    try:
        await door.Door(runner, clocks, listen).start()
    except OSError:
        await runner.cleanup()
        raise
    return runner


@asynccontextmanager
async def serving(
    state: Path, config: Callable[[], Config], listen: str | None, database: str | None
) -> AsyncIterator[Server]:
    settings = config().server
    db = database_at(database or settings.database or str(paths.database_file()))
    db.hooks = features.HOOKS
    async with AsyncExitStack() as stack:
        stack.enter_context(identity.sole(state, "server"))
        await stack.enter_async_context(db.open())
        db.numbering.keep_in(state / "highest-thread")
        try:
            await db.transact(NO_ACCOUNT, ensure_first)
            db.numbering.note(await db.transact(NO_ACCOUNT, lambda tx: tx.one(HIGHEST_THREAD)))
        except Unreachable:
            # With a ruined or full database it still serves, to watch workers and tell callers why.
            if not (db.ruined or db.awaits_room):
                raise
        server = Server(
            Hub(db, config, identity.folder_id(state), features.HANDLERS),
            state,
            listen or settings.listen,
        )
        stack.push_async_callback(server.close)
        await server.open()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(duties.attend, server.hub)
            yield server
            tasks.cancel_scope.cancel()
