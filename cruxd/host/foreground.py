"""Supervising one run in the caller's own process, folder and environment."""

import signal
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import anyio
import structlog
from anyio.to_thread import run_sync

from cruxd.config import Config
from cruxd.contract.outcome import Cancel, Outcome
from cruxd.host.client import Client, connected
from cruxd.host.folder import Pids, RunFolder, Spec
from cruxd.host.supervisor import Supervisor, supervising
from cruxd.protocol.base import new_id
from cruxd.protocol.hosts import Assignment
from cruxd.system.errors import Refusal

log = structlog.get_logger()

_DELIVERY_PATIENCE = 8


async def supervise(
    state: Path,
    config: Config,
    open_run: Callable[[str], dict[str, Any]],
    revive: Callable[[], None],
) -> tuple[dict[str, Any], Outcome | None]:
    """Returns the server's reply to `open_run`, and the outcome if it could not be delivered.

    `revive` starts the daemon again if it has gone.
    """
    async with supervising(state) as supervisor, connected(state) as client:
        with RunFolder(state, new_id()) as folder:
            while not folder.lock(create=True):  # the disk knows first
                await anyio.sleep(0.01)
            # From here on, Ctrl-C must cancel the run rather than walk away from it.
            with anyio.open_signal_receiver(signal.SIGINT) as interrupts:
                opened: dict[str, Any] = {}
                try:
                    opened = open_run(folder.run)
                finally:
                    if not opened.get("assignment"):
                        folder.discard()
                if not opened["assignment"]:
                    return opened, None
                job = Assignment.model_validate(opened["assignment"])
                outcome = await _run(supervisor, client, folder, job, config, interrupts)
            await run_sync(revive)
            with anyio.move_on_after(_DELIVERY_PATIENCE):
                await client.deliver(folder, outcome)
                return opened, None
            return opened, outcome


async def _run(
    supervisor: Supervisor,
    client: Client,
    folder: RunFolder,
    job: Assignment,
    config: Config,
    interrupts: AsyncIterator[signal.Signals],
) -> Outcome:
    async def cancel_on_interrupt() -> None:
        async for _ in interrupts:
            cancel = Cancel(actor="user", note="interrupted with Ctrl-C")
            try:
                await run_sync(supervisor.tombstones.place, job.item, job.run, cancel)
            except Refusal as refusal:
                log.error("cancel_failed", error=str(refusal))

    async with anyio.create_task_group() as tasks:

        def on_start(spec: Spec, pids: Pids) -> None:
            tasks.start_soon(client.tell_started, spec, pids)

        tasks.start_soon(cancel_on_interrupt)
        outcome = await supervisor.launch(folder, job, config, on_start, Path.cwd())
        tasks.cancel_scope.cancel()
    return outcome
