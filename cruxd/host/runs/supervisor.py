"""Takes one run from its assignment, or from its folder, to an outcome on disk.

Everything is decided from the folder, so a supervisor that has just adopted a run goes through
the same steps as the one that launched it.
"""

import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.lowlevel
import structlog
from anyio.to_thread import run_sync

from cruxd.config import Config
from cruxd.contract.outcome import Outcome
from cruxd.host.runs import environment, judging, keeper, launch, stopping, tombstones
from cruxd.host.runs.folder import Pids, RunFolder, Spec, Stopped, prepare
from cruxd.protocol.hosts.polling import Assignment
from cruxd.system import children, paths
from cruxd.system.bell import Bell
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.linux import watch
from cruxd.system.linux.processes import boot_id

log = structlog.get_logger()

OnStart = Callable[[Spec, Pids], None]

_KEEPER_PATIENCE = 120  # seconds for a keeper to start, which systemd-run can hold up


class Output:
    """Feeds a growing stdout to the reader of the run's agent CLI."""

    def __init__(self, folder: RunFolder, spec: Spec) -> None:
        self.reader = spec.agent.reader()
        self.grew_at = time.monotonic()
        self._path = folder.path / "stdout"
        self._offset = 0

    async def catch_up(self) -> None:
        """Reads up to the file's present size, so endless output cannot put off a deadline."""
        with suppress(FileNotFoundError), open(self._path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(self._offset)
            while self._offset < size and (chunk := file.read(min(size - self._offset, 1 << 20))):
                self.reader.feed(chunk)
                self._offset += len(chunk)
                self.grew_at = time.monotonic()
                if self._offset < size:
                    await anyio.lowlevel.checkpoint()


class Supervisor:
    def __init__(self, state: Path, watcher: watch.Watcher) -> None:
        self.state = state
        self.watcher = watcher
        self.tombstones = tombstones.Tombstones(state)
        self.on_config_change: Callable[[], None] = lambda: None
        self._bells: set[Bell] = set()

    def config_dir_changed(self, name: str) -> None:
        if name in ("", tombstones.FILE):
            for bell in self._bells:
                bell.ring()
        if name in ("", "config.toml"):
            self.on_config_change()

    @contextmanager
    def _bell(self, folder: RunFolder) -> Iterator[Bell]:
        """Rings when the run writes anything, and when a tombstone may have come."""
        bell = Bell()
        self._bells.add(bell)
        try:
            with self.watcher.on(folder.path, watch.WRITES, lambda _name: bell.ring()):
                yield bell
        finally:
            self._bells.remove(bell)

    async def launch(
        self,
        folder: RunFolder,
        assignment: Assignment,
        config: Config,
        on_start: OnStart,
        here: Path | None = None,
    ) -> Outcome:
        def lay_out() -> tuple[Spec, keeper.Launch]:
            spec, plan = launch.plan(self.state, config, assignment, here)
            keeper.lay_out(folder, plan)
            folder.begin(spec)
            return spec, plan

        try:
            spec, plan = await in_own_thread(lay_out)  # making a worktree can take minutes
        except Refusal as refusal:
            spec = Spec.now(
                assignment.run, assignment.item, kind=assignment.kind, project=assignment.project
            )
            return await self.never_launched(folder, spec, str(refusal))

        with self._bell(folder) as bell:
            while not self.tombstones.find(spec.item, spec.run):
                try:
                    child = keeper.start(folder, plan)
                except (FileNotFoundError, ValueError) as error:
                    return await self.never_launched(folder, spec, str(error))
                with anyio.move_on_after(_KEEPER_PATIENCE) as overdue:
                    pids = await self._launched(folder, spec, bell)
                if overdue.cancelled_caught:
                    await run_sync(children.end, child)
                    pids = folder.pids(spec)
                if pids:
                    log.info("run_started", item=spec.item, run=spec.run, pid=pids.worker.pid)
                    on_start(spec, pids)
                    return await self._see_out(folder, spec, pids, bell, child)
                # A keeper that someone else killed before the launch is simply started again.
                if overdue.cancelled_caught or await run_sync(children.wait, child, 10) > 0:
                    break
        return await self.never_launched(folder, spec, "Its keeper did not start.")

    async def adopt(self, folder: RunFolder, on_start: OnStart) -> Outcome | None:
        """Sees another supervisor's run to its outcome. None if nothing was ever launched."""
        if not (spec := folder.spec()):
            return None
        if outcome := folder.outcome():  # its tombstone may have outlived a crash
            return await run_sync(self.tombstones.settle, spec.item, spec.run, lambda _: outcome)
        if spec.boot != boot_id():  # `pids` is not fsynced, so its absence would prove nothing
            return await self._see_out(folder, spec, None, Bell())
        with self._bell(folder) as bell:
            if not (pids := await self._launched(folder, spec, bell)):
                return None
            log.info("run_adopted", item=spec.item, run=spec.run, pid=pids.worker.pid)
            on_start(spec, pids)
            return await self._see_out(folder, spec, pids, bell)

    async def give_back(self, folder: RunFolder) -> Outcome | None:
        """Forgets a run that was never launched, for the server to queue again.

        One with a tombstone ends here instead, as the next host would know nothing of that.
        """
        if not (spec := folder.spec()):
            folder.discard()
        elif not await run_sync(self.tombstones.unless_placed, spec.item, spec.run, folder.discard):
            return await self.never_launched(folder, spec, "It was cancelled before its launch.")
        return None

    async def never_launched(self, folder: RunFolder, spec: Spec, why: str) -> Outcome:
        if not folder.spec():
            await run_sync(folder.begin, spec)
        if cancel := self.tombstones.find(spec.item, spec.run):
            await run_sync(folder.record_stop, Stopped(why="tombstone", cancel=cancel))
        await stopping.sweep(folder)
        return await self._conclude(folder, spec, Output(folder, spec), not_launched=why)

    async def _launched(self, folder: RunFolder, spec: Spec, bell: Bell) -> Pids | None:
        while not (pids := folder.pids(spec)):
            if not keeper.may_yet_launch(folder):
                return folder.pids(spec)
            await bell.wait(0.05)
        return pids

    async def _see_out(
        self,
        folder: RunFolder,
        spec: Spec,
        pids: Pids | None,
        bell: Bell,
        child: children.Child | None = None,
    ) -> Outcome:
        output, seconds = Output(folder, spec), None
        if pids:
            witnessed = child is not None or pids.worker.alive()
            for process in pids:  # if the keeper is killed, the worker may live on
                with watch.on_exit(process, bell.ring) as ended:
                    while not ended():
                        await output.catch_up()
                        await bell.wait(await self._enforce(folder, spec, pids, output))
            seconds = time.monotonic() - spec.awake_at if witnessed else None
            if child:
                child.poll()  # reaps the keeper, which has exited
            await stopping.sweep(folder)
        return await self._conclude(folder, spec, output, seconds=seconds)

    async def _enforce(
        self, folder: RunFolder, spec: Spec, pids: Pids, output: Output
    ) -> float | None:
        """Stops the run if that is due. Otherwise, the seconds until the clock could make it so."""
        now = time.monotonic()
        timers: list[tuple[float, Stopped]] = []
        if cancel := self.tombstones.find(spec.item, spec.run):
            timers.append((0, Stopped(why="tombstone", cancel=cancel)))
        if spec.timeout:
            timers.append((spec.awake_at + spec.timeout - now, Stopped(why="deadline")))
        if spec.linger and output.reader.settled:
            timers.append((output.grew_at + spec.linger - now, Stopped(why="linger")))
        if not timers:
            return None
        wait, why = min(timers, key=lambda timer: timer[0])
        if wait > 0:
            return wait
        try:
            await stopping.stop(folder, pids, why)
        except OSError as error:  # the stop could not be recorded, so no signal was sent
            log.warning("stop_delayed", item=spec.item, run=spec.run, error=error.strerror)
        return 1

    async def _conclude(
        self,
        folder: RunFolder,
        spec: Spec,
        output: Output,
        *,
        seconds: float | None = None,
        not_launched: str | None = None,
    ) -> Outcome:
        await output.catch_up()
        facts = (folder, spec, output.reader.result(), self.tombstones)
        conclude = partial(judging.conclude, *facts, seconds=seconds, not_launched=not_launched)
        try:
            outcome = await run_sync(conclude)
        except OSError:  # the disk may be full, and stdout no longer needs its reserve
            folder.release_reserve()
            outcome = await run_sync(conclude)
        (log.warning if outcome.ending in ("died", "unreadable") else log.info)(
            "run_ended",
            item=spec.item,
            run=spec.run,
            ending=outcome.ending,
            cause=outcome.cause,
            exit_code=outcome.exit_code,
        )
        return outcome


@asynccontextmanager
async def supervising(state: Path) -> AsyncIterator[Supervisor]:
    prepare(state)
    environment.install_crux(state)
    async with watch.watching() as watcher:
        supervisor = Supervisor(state, watcher)
        with ExitStack() as stack:
            with suppress(OSError):  # with no such folder, there can be no tombstone either
                paths.config_dir().mkdir(0o700, parents=True, exist_ok=True)
                changes = watcher.on(paths.config_dir(), watch.SAVES, supervisor.config_dir_changed)
                stack.enter_context(changes)
            yield supervisor
