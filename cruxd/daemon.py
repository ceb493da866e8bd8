"""The long-running process: a server, a host, or both."""

import asyncio
import concurrent.futures
import gc
import os
import resource
import signal
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import structlog

from cruxd import __version__, heartbeat, logs
from cruxd.config import LiveConfig
from cruxd.host import link
from cruxd.host.holdings import Holdings
from cruxd.host.runs import room
from cruxd.host.runs.folder import open_runs
from cruxd.host.runs.supervisor import supervising
from cruxd.host.work import Host
from cruxd.protocol.wire import remote_url
from cruxd.server.hosts import hosts
from cruxd.server.hosts.queries import HOST_SEEN
from cruxd.server.hub import FIRST_ACCOUNT, OPERATOR
from cruxd.server.serve import Server, serving
from cruxd.server.store import Tx
from cruxd.system import identity, paths
from cruxd.system.errors import Unreachable
from cruxd.system.linux import systemd

log = structlog.get_logger()


def run_daemon(idle_exit: float | None = None) -> None:
    _run(lambda state, config: _daemon(state, config, idle_exit))


def run_server(listen: str | None, database: str | None) -> None:
    async def server(state: Path, config: LiveConfig) -> None:
        async with serving(state, config, listen, database) as served:
            await _until_stopped("server", config, served)

    _run(server)


def _run(main: Callable[[Path, LiveConfig], Awaitable[None]]) -> None:
    logs.configure()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)  # each run takes two descriptors
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    state, config = paths.writable_state_dir(), LiveConfig()

    async def in_loop() -> None:
        asyncio.get_running_loop().set_exception_handler(_report_unless_cancelled)
        await main(state, config)

    anyio.run(in_loop, backend_options={"use_uvloop": True})
    # A plain exit would wait for abandoned threads, such as one that waits for a run's lock.
    os._exit(0)


def _report_unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """At a stop, anyio cancels what threads have asked of the loop, such as a project's tests.

    It does that with an exception which asyncio would log as a fault.
    """
    if not isinstance(context.get("exception"), concurrent.futures.CancelledError):
        loop.default_exception_handler(context)


async def _daemon(state: Path, config: LiveConfig, idle_exit: float | None) -> None:
    async with AsyncExitStack() as stack:
        stack.enter_context(identity.sole(state, "daemon"))
        supervisor = await stack.enter_async_context(supervising(state))
        folders = open_runs(state)
        server = None
        if remote_url():
            to_server = await stack.enter_async_context(link.over_http(state))
        else:
            room.release_if_short(state)  # SQLite needs room even to open its database.
            server = await stack.enter_async_context(serving(state, config, None, None))
            to_server = link.direct(partial(server.hub.perform, OPERATOR))
            await _vouch_for_host(server, identity.folder_id(state))
        async with anyio.create_task_group() as tasks:
            host = Host(supervisor, to_server, config, tasks)
            host.recover(folders)
            tasks.start_soon(host.take_work)
            if idle_exit:
                tasks.start_soon(
                    _exit_when_idle, host.holdings, server, config, idle_exit, tasks.cancel_scope
                )
            await _until_stopped("daemon", config, server)
            tasks.cancel_scope.cancel()  # the workers go on; the next daemon adopts them


async def _vouch_for_host(server: Server, host_id: str) -> None:
    """Marks this host as seen, as the command that started it may come before its first poll."""

    async def seen(tx: Tx) -> None:
        if host := await hosts.load(tx, host_id):
            await tx.run(HOST_SEEN, id=host.id, name=host.name, offer=None)

    with suppress(Unreachable):  # on a full disk, the workers still need their supervisor
        await server.hub.db.transact(FIRST_ACCOUNT, seen)


async def _until_stopped(role: str, config: LiveConfig, server: Server | None) -> None:
    def is_ruined() -> bool:
        return bool(server and server.hub.db.ruined)

    async def reassure(interval: float) -> None:
        while True:
            systemd.notify("WATCHDOG=1")
            await anyio.sleep(interval)

    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        async with anyio.create_task_group() as tasks:
            gc.freeze()  # what was imported stays, so no collection need walk it again
            systemd.notify("READY=1")
            log.info(f"{role}_ready", version=__version__)
            tasks.start_soon(heartbeat.keep_beating, config, is_ruined)
            if seconds := systemd.watchdog_seconds():
                tasks.start_soon(reassure, seconds / 3)
            received = await anext(signals)
            log.info(f"{role}_stopping", signal=received.name)
            tasks.cancel_scope.cancel()


async def _exit_when_idle(
    holdings: Holdings,
    server: Server | None,
    config: LiveConfig,
    seconds: float,
    scope: anyio.CancelScope,
) -> None:
    while (left := holdings.busy_at + seconds - time.monotonic()) > 0:
        await anyio.sleep(min(left, seconds / 10))
        # A daemon that merely went idle must not set off the dead man's switch.
        if holdings.ids or config().push.heartbeat or (server and await server.is_needed()):
            holdings.busy_at = time.monotonic()
    log.info("daemon_idle")
    scope.cancel()
