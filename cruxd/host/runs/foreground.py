"""Supervising one run in the caller's own process, folder and environment."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import structlog
from anyio.to_thread import run_sync

from cruxd.config import Config
from cruxd.contract.outcome import Cancel, Outcome
from cruxd.host.link import Link, over_http
from cruxd.host.messages import inbox
from cruxd.host.runs.folder import Pids, RunFolder, Spec
from cruxd.host.runs.following import live
from cruxd.host.runs.supervisor import Supervisor, supervising
from cruxd.protocol.base import new_id
from cruxd.protocol.hosts.polling import Assignment, Supervised
from cruxd.system.bell import Bell
from cruxd.system.errors import Refusal

log = structlog.get_logger()

_DELIVERY_PATIENCE = 8


class Ended(NamedTuple):
    opened: Supervised  # the server's reply to `open_run`
    outcome: Outcome | None = None  # None if the run is another supervisor's, or has become so
    trouble: str | None = None  # what kept us from saving the outcome, or from delivering it


class _Interrupts(Bell):
    """Rings on Ctrl-C. If the run turns out not to be ours, the Ctrl-C has its usual effect."""

    ours = _pressed = False

    def __enter__(self) -> "_Interrupts":
        loop = asyncio.get_running_loop()

        def press(*_: object) -> None:
            self._pressed = True
            loop.call_soon_threadsafe(self.ring)

        self._usual = signal.signal(signal.SIGINT, press)
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGINT, self._usual)
        if self._pressed and not self.ours:
            signal.raise_signal(signal.SIGINT)


async def supervise(
    state: Path,
    config: Config,
    open_run: Callable[[str], Supervised],
    revive: Callable[[], None],
) -> Ended:
    """`revive` starts the daemon again if it has gone, to finish whatever we cannot."""
    async with supervising(state) as supervisor, over_http(state) as link:
        with RunFolder(state, new_id()) as folder:
            await _take(folder)  # before the server hears of the run, so a crash leaves a trace
            # From here on, Ctrl-C must cancel the run rather than walk away from it.
            with _Interrupts() as interrupts:
                opened: Supervised | None = None
                try:
                    opened = open_run(folder.run)
                finally:
                    if not (opened and opened.assignment):
                        folder.discard()
                if not (assignment := opened.assignment):
                    return Ended(opened)
                interrupts.ours = True
                outcome = await _run(supervisor, link, folder, assignment, config, interrupts)
            await run_sync(revive)
            if isinstance(outcome, OSError):
                return Ended(opened, trouble=f"Cannot write to {folder.path}: {outcome.strerror}.")
            return Ended(opened, outcome, await _deliver(link, folder, outcome))


async def _take(folder: RunFolder) -> None:
    """Creates and locks the folder. It retries, as a starting daemon may discard it as empty."""
    while True:
        with suppress(FileNotFoundError):
            if folder.lock(create=True):
                return folder.announce()
        await anyio.sleep(0.01)


async def _deliver(link: Link, folder: RunFolder, outcome: Outcome) -> str | None:
    """Delivers the outcome, or returns the reason why it could not."""
    with anyio.move_on_after(_DELIVERY_PATIENCE):
        try:
            await link.deliver(folder, outcome)
        except Refusal as refusal:
            return f"The server refused the outcome: {refusal}"
        except OSError:
            pass  # the server has it, and the daemon will put the folder away
        return None
    return "The server could not be reached."


async def _run(
    supervisor: Supervisor,
    link: Link,
    folder: RunFolder,
    assignment: Assignment,
    config: Config,
    interrupts: _Interrupts,
) -> Outcome | OSError:
    async def cancel_on_interrupt() -> None:
        while await interrupts.wait():
            cancel = Cancel(actor="user", note="interrupted with Ctrl-C")
            try:
                await run_sync(supervisor.tombstones.place, assignment.item, assignment.run, cancel)
            except Refusal as refusal:
                log.error("cancel_failed", error=str(refusal))

    async with anyio.create_task_group() as tasks:

        def on_start(spec: Spec, pids: Pids) -> None:
            tasks.start_soon(link.tell_started, spec, pids)
            tasks.start_soon(live.follow, link, supervisor, spec, pids)

        tasks.start_soon(cancel_on_interrupt)
        outcome: Outcome | OSError
        try:
            await inbox.stock(link, folder, assignment)
            outcome = await supervisor.launch(folder, assignment, config, on_start, Path.cwd())
        except OSError as error:
            outcome = error
        tasks.cancel_scope.cancel()
    return outcome
