"""Waits for a live worker to end, and stops it for a cancel, a deadline, a budget or lingering."""

import time
from contextlib import suppress
from dataclasses import dataclass
from signal import SIGCONT

import anyio
import structlog
from anyio.to_thread import run_sync

from cruxd.host.runs import room
from cruxd.host.runs.costs import spending
from cruxd.host.runs.ending import stopping
from cruxd.host.runs.ending.tombstones import Tombstones
from cruxd.host.runs.folder import Pids, RunFolder, Spec, Stopped
from cruxd.host.runs.following.bells import Bells
from cruxd.host.runs.following.output import Output
from cruxd.host.runs.starting import keeper
from cruxd.system.bell import Bell
from cruxd.system.linux import watch

log = structlog.get_logger()

_BUDGET_PAUSES = (0.2, 0.05)
_EXIT_PATIENCE = 3  # seconds for a keeper to write the exit status


@dataclass(frozen=True)
class Vigil:
    folder: RunFolder
    spec: Spec
    pids: Pids
    output: Output
    tombstones: Tombstones
    bells: Bells

    async def until_exit(self, bell: Bell) -> None:
        """Returns once the worker has ended, and its keeper has had time to record that."""
        metering = self.spec.agent.metering
        if self.spec.budget_usd and metering and not metering.stops_at_budget:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._hold_to_budget)
                await self._until_worker_ends(bell)
                tasks.cancel_scope.cancel()
        else:
            await self._until_worker_ends(bell)
        await self._let_keeper_finish()

    async def _until_worker_ends(self, bell: Bell) -> None:
        folder, spec, output = self.folder, self.spec, self.output
        reserve_again_at = keeper.STDOUT_RESERVE // 8
        with watch.on_exit(self.pids.worker, bell.ring) as ended:
            while not ended():
                await output.catch_up()
                if output.size > reserve_again_at:
                    reserve_again_at = await run_sync(room.stay_ahead_of, folder, output.size)
                wait, why = self._next_stop()
                if not why or wait > 0:
                    await bell.wait(0 if output.behind else wait if why else None)
                    continue
                try:
                    if not folder.spec():
                        await run_sync(folder.restore, spec, None)
                    # A worker that outlives this cannot be killed, and must not hold up its run.
                    return await stopping.stop(folder, self.pids, why)
                except OSError as error:  # the stop could not be recorded, so no signal was sent
                    log.warning("stop_delayed", item=spec.item, run=spec.run, error=str(error))
                    await anyio.sleep(1)

    def _next_stop(self) -> tuple[float, Stopped | None]:
        """The seconds until the run is to be stopped, and the reason that will come first."""
        if begun := self.folder.stopped():
            return 0, begun
        spec, output, now = self.spec, self.output, time.monotonic()
        timers: list[tuple[float, Stopped]] = []
        if cancel := self.tombstones.find(spec.item, spec.run):
            timers.append((0, Stopped(why="tombstone", cancel=cancel)))
        if spec.timeout:
            timers.append((spec.awake_at + spec.timeout - now, Stopped(why="deadline")))
        if spec.linger and output.reader.settled and not output.behind:
            timers.append((output.grew_at + spec.linger - now, Stopped(why="linger")))
        return min(timers, key=lambda timer: timer[0], default=(0, None))

    async def _hold_to_budget(self) -> None:
        """Stops a run whose CLI has no budget of its own, once its tokens have cost that much."""
        folder, tab = self.folder, spending.Tab(self.folder, self.spec)
        with self.bells.for_run(folder) as bell:
            while True:
                # A request is recorded at about the time of its output, so it is looked for twice.
                for pause in _BUDGET_PAUSES:
                    spent = await run_sync(tab.read_on, abandon_on_cancel=True)
                    if spent.charged >= self.spec.budget_usd and not self.output.reader.settled:
                        with suppress(OSError):  # It is tried again at the next look.
                            return await stopping.stop(folder, self.pids, Stopped(why="budget"))
                    await anyio.sleep(pause)
                await bell.wait()

    async def _let_keeper_finish(self) -> None:
        for _ in range(_EXIT_PATIENCE):
            with anyio.move_on_after(1):
                return await watch.exited(self.pids.keeper)
            self.pids.keeper.send(SIGCONT)  # Someone may have suspended it.
