"""Takes one run from its assignment, or from its folder, to an outcome on disk.

Everything is decided from the folder, so a supervisor that has just adopted a run goes through
the same steps as the one that launched it.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from pathlib import Path
from signal import SIGCONT
from threading import Event
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
import structlog
from anyio.to_thread import run_sync

from cruxd.config import Config
from cruxd.contract.outcome import Outcome
from cruxd.host.runs import room
from cruxd.host.runs.costs import spending
from cruxd.host.runs.ending import judging, stopping, tombstones
from cruxd.host.runs.folder import Pids, RunFolder, Spec, Stopped, prepare
from cruxd.host.runs.following.output import Output
from cruxd.host.runs.starting import environment, keeper, launch, launch_clock
from cruxd.host.sandbox import runs as sandbox
from cruxd.protocol.hosts.polling import Assignment
from cruxd.system import children, paths
from cruxd.system.bell import Bell
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.linux import disk, watch
from cruxd.system.linux.processes import boot_id
from cruxd.system.text import one_line

log = structlog.get_logger()

T = TypeVar("T")
OnStart = Callable[[Spec, Pids], None]

_KEEPER_PATIENCE = 120  # seconds for a keeper to start, which systemd-run can hold up
_UNDO_PATIENCE = 5  # seconds for a launch that was called off to clean up after itself
_BUDGET_PAUSES = (0.2, 0.05)
_STILL_MAKING = "Its worktree was still being made."
_EXIT_PATIENCE = 3  # seconds for a keeper to write the exit status


def _output_of(folder: RunFolder, spec: Spec) -> Output:
    return Output(folder.path / "stdout", spec.agent)


def _lay_out(folder: RunFolder, spec: Spec, plan: keeper.Launch) -> None:
    room.set_aside(folder.state)
    keeper.lay_out(folder, plan)
    folder.begin(spec)


async def _let_keeper_finish(pids: Pids) -> None:
    for _ in range(_EXIT_PATIENCE):
        with anyio.move_on_after(1):
            return await watch.exited(pids.keeper)
        pids.keeper.send(SIGCONT)  # Someone may have suspended it.


class Supervisor:
    def __init__(self, state: Path, watcher: watch.Watcher) -> None:
        self.state = state
        self.watcher = watcher
        self.tombstones = tombstones.Tombstones(state)
        self.on_config_change: Callable[[], None] = lambda: None
        self._bells: set[Bell] = set()
        self._outputs: WeakValueDictionary[str, Output] = WeakValueDictionary()

    def settled(self, run: str) -> bool:
        """Whether a run's worker has printed its result, and shows no sign of further work."""
        output = self._outputs.get(run)
        return bool(output and output.reader.settled)

    def config_dir_changed(self, name: str) -> None:
        if name in ("", tombstones.FILE):
            for bell in self._bells:
                bell.ring()
        if name in ("", "config.toml"):
            self.on_config_change()

    @contextmanager
    def _tombstone_bell(self) -> Iterator[Bell]:
        """Rings when a tombstone may have come."""
        self._bells.add(bell := Bell())
        try:
            yield bell
        finally:
            self._bells.remove(bell)

    @contextmanager
    def _bell(self, folder: RunFolder) -> Iterator[Bell]:
        """Rings when the run writes anything, and when a tombstone may have come."""
        with (
            self._tombstone_bell() as bell,
            self.watcher.on(folder.path, watch.WRITES, lambda _name: bell.ring()),
        ):
            yield bell

    async def launch(
        self,
        folder: RunFolder,
        assignment: Assignment,
        config: Config,
        on_start: OnStart,
        here: Path | None = None,
    ) -> Outcome:
        timeout = assignment.options.timeout
        timeout = config.project(assignment.project).timeout if timeout is None else timeout
        bare = Spec.now(
            assignment.run, assignment.item, kind=assignment.kind, project=assignment.project
        )
        try:
            planned = await self._unless_stopped(
                folder, bare, timeout, partial(launch.plan, self.state, config, assignment, here)
            )
        except Refusal as refusal:
            room.require(self.state)  # git may have failed for want of room, which will pass.
            spec = bare.model_copy(update={"project_trouble": isinstance(refusal, launch.NoPlace)})
            return await self.never_launched(folder, spec, str(refusal))
        except Exception as fault:  # It would only happen again, so a retry would never end.
            if isinstance(fault, OSError) and disk.is_full(fault):
                raise
            log.exception("launch_failed", item=bare.item, run=bare.run)
            return await self.never_launched(folder, bare, one_line(str(fault), 1000))
        if not planned:
            return await self.never_launched(folder, bare, _STILL_MAKING)
        # The deadline includes the time that it took to make the worktree.
        spec, plan = planned[0].model_copy(update={"awake_at": bare.awake_at}), planned[1]
        if outcome := folder.outcome():
            return outcome
        await run_sync(_lay_out, folder, spec, plan)

        with self._bell(folder) as bell:
            while not (self.tombstones.find(spec.item, spec.run) or folder.outcome()):
                try:
                    child = keeper.start(folder, plan)
                except (FileNotFoundError, ValueError) as error:
                    return await self.never_launched(folder, spec, str(error))
                pids = await self._launched(folder, spec, bell)
                if overdue := not pids and keeper.may_yet_launch(folder):
                    await run_sync(children.end, child)
                    pids = folder.pids(spec)
                if pids:
                    log.info("run_started", item=spec.item, run=spec.run, pid=pids.worker.pid)
                    on_start(spec, pids)
                    return await self._see_out(folder, spec, pids, bell, child)
                # A keeper that someone else killed before the launch is simply started again.
                if overdue or await run_sync(children.wait, child, 10) > 0:
                    break
        return await self.never_launched(folder, spec, "Its keeper did not start.")

    async def _unless_stopped(
        self, folder: RunFolder, spec: Spec, timeout: float, work: Callable[[], T]
    ) -> T | None:
        """Does slow work for a launch. A cancel or the deadline ends it, and the result is None."""
        called_off, deadline = Event(), launch_clock.deadline(folder, timeout)

        def carry_out() -> T:
            children.CALLED_OFF.set(called_off)
            # If this process is killed, the next supervisor's sweep ends a git that hangs.
            children.MARK.set(stopping.MARKS.variable(spec.run))
            return work()

        with self._tombstone_bell() as bell:
            job = asyncio.ensure_future(in_own_thread(carry_out))
            job.add_done_callback(lambda _: bell.ring())
            try:
                while not (job.done() or self.tombstones.find(spec.item, spec.run)):
                    left = deadline - time.monotonic() if timeout else None
                    if left is not None and left <= 0:
                        await run_sync(folder.begin, spec)
                        await run_sync(folder.record_stop, Stopped(why="deadline"))
                        break
                    await bell.wait(left)
                if job.done():
                    return job.result()
                called_off.set()
                await asyncio.wait([job], timeout=_UNDO_PATIENCE)
                return None
            finally:
                called_off.set()  # also if a full disk kept the deadline from being recorded
                if not job.cancel() and not job.cancelled():
                    job.exception()  # Work that was called off fails, which is no news.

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
                if keeper.may_yet_launch(folder):
                    return await self.never_launched(folder, spec, "Its keeper did not start.")
                return None
            log.info("run_adopted", item=spec.item, run=spec.run, pid=pids.worker.pid)
            on_start(spec, pids)
            return await self._see_out(folder, spec, pids, bell)

    async def give_back(self, folder: RunFolder) -> Outcome | None:
        """Forgets a run that was never launched, for the server to queue again.

        One with a tombstone or past its deadline ends here, as the next host would not know.
        """
        await stopping.sweep(folder)
        await run_sync(sandbox.finish, folder)
        if not (spec := folder.spec()):
            folder.discard()
        elif folder.stopped():
            return await self.never_launched(folder, spec, _STILL_MAKING)
        elif not await run_sync(self.tombstones.unless_placed, spec.item, spec.run, folder.discard):
            return await self.never_launched(folder, spec, "It was cancelled before its launch.")
        return None

    async def never_launched(self, folder: RunFolder, spec: Spec, why: str) -> Outcome:
        if outcome := folder.outcome():  # The daemon ended it while this process was suspended.
            return outcome
        if not folder.spec():
            await run_sync(folder.begin, spec)
        if cancel := self.tombstones.find(spec.item, spec.run):
            await run_sync(folder.record_stop, Stopped(why="tombstone", cancel=cancel))
        await stopping.sweep(folder)
        with _output_of(folder, spec) as output:
            return await self._conclude(folder, spec, output, not_launched=why)

    async def forgotten(self, folder: RunFolder, spec: Spec) -> Outcome:
        """Ends a run that had started, and whose folder was deleted while nobody watched it."""
        await stopping.sweep(folder)
        await run_sync(folder.restore, spec, None)
        return await self._see_out(folder, spec, None, Bell())

    async def _launched(self, folder: RunFolder, spec: Spec, bell: Bell) -> Pids | None:
        """None if no keeper is left, or if one has stuck until the run has to end."""
        give_up, due = time.monotonic() + _KEEPER_PATIENCE, False
        while not (pids := folder.pids(spec)):
            if not keeper.may_yet_launch(folder) or time.monotonic() > give_up:
                return folder.pids(spec)
            late = 0 < spec.timeout < time.monotonic() - spec.awake_at
            if not due and (due := bool(late or self.tombstones.find(spec.item, spec.run))):
                give_up = time.monotonic() + _UNDO_PATIENCE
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
        with _output_of(folder, spec) as output:
            if not pids:
                return await self._conclude(folder, spec, output)
            self._outputs[spec.run] = output
            witnessed = child is not None or pids.worker.alive()
            metering = spec.agent.metering
            if spec.budget_usd and metering and not metering.stops_at_budget:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._hold_to_budget, folder, spec, pids, output)
                    await self._until_worker_ends(folder, spec, pids, bell, output)
                    tasks.cancel_scope.cancel()
            else:
                await self._until_worker_ends(folder, spec, pids, bell, output)
            await _let_keeper_finish(pids)
            seconds = time.monotonic() - spec.awake_at if witnessed else None
            status = child.poll() if child else None  # reaps the keeper, which has exited
            await stopping.sweep(folder)
            if not folder.read("pids"):
                await run_sync(folder.restore, spec, status)
            return await self._conclude(folder, spec, output, seconds=seconds)

    async def _until_worker_ends(
        self, folder: RunFolder, spec: Spec, pids: Pids, bell: Bell, output: Output
    ) -> None:
        roomy = keeper.STDOUT_RESERVE // 8
        with watch.on_exit(pids.worker, bell.ring) as ended:
            while not ended():
                await output.catch_up()
                if output.size > roomy:
                    roomy = await run_sync(room.stay_ahead_of, folder, output.size)
                wait, why = self._next_stop(folder, spec, output)
                if not why or wait > 0:
                    await bell.wait(0 if output.behind else wait if why else None)
                    continue
                try:
                    if not folder.spec():
                        await run_sync(folder.restore, spec, None)
                    # A worker that outlives this cannot be killed, and must not hold up its run.
                    return await stopping.stop(folder, pids, why)
                except OSError as error:  # the stop could not be recorded, so no signal was sent
                    log.warning("stop_delayed", item=spec.item, run=spec.run, error=str(error))
                    await anyio.sleep(1)

    async def _hold_to_budget(
        self, folder: RunFolder, spec: Spec, pids: Pids, output: Output
    ) -> None:
        """Stops a run whose CLI has no budget of its own, once its tokens have cost that much."""
        tab = spending.Tab(folder, spec)
        with self._bell(folder) as bell:
            while True:
                # A request is recorded at about the time of its output, so it is looked for twice.
                for pause in _BUDGET_PAUSES:
                    spent = await run_sync(tab.read_on, abandon_on_cancel=True)
                    if spent.charged >= spec.budget_usd and not output.reader.settled:
                        with suppress(OSError):  # It is tried again at the next look.
                            return await stopping.stop(folder, pids, Stopped(why="budget"))
                    await anyio.sleep(pause)
                await bell.wait()

    def _next_stop(
        self, folder: RunFolder, spec: Spec, output: Output
    ) -> tuple[float, Stopped | None]:
        """The reason for which the run will be stopped first, and the seconds until then."""
        if begun := folder.stopped():
            return 0, begun
        now = time.monotonic()
        timers: list[tuple[float, Stopped]] = []
        if cancel := self.tombstones.find(spec.item, spec.run):
            timers.append((0, Stopped(why="tombstone", cancel=cancel)))
        if spec.timeout:
            timers.append((spec.awake_at + spec.timeout - now, Stopped(why="deadline")))
        if spec.linger and output.reader.settled and not output.behind:
            timers.append((output.grew_at + spec.linger - now, Stopped(why="linger")))
        return min(timers, key=lambda timer: timer[0], default=(0, None))

    async def _conclude(
        self,
        folder: RunFolder,
        spec: Spec,
        output: Output,
        *,
        seconds: float | None = None,
        not_launched: str | None = None,
    ) -> Outcome:
        await output.finish()

        def conclude() -> Outcome:
            if first := folder.outcome():  # The daemon ended it while this process was suspended.
                return first
            result = output.result()
            cut = room.make_if_short(folder, has_result=result is not None)
            return judging.conclude(
                folder,
                spec,
                result,
                self.tombstones,
                seconds=seconds,
                not_launched=not_launched,
                no_room=cut,
            )

        outcome = await run_sync(conclude)
        launch_clock.forget(folder)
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
    room.set_aside(state)
    environment.install_crux(state)
    async with watch.watching() as watcher:
        supervisor = Supervisor(state, watcher)
        with ExitStack() as stack:
            with suppress(OSError):  # with no such folder, there can be no tombstone either
                paths.config_dir().mkdir(0o700, parents=True, exist_ok=True)
                changes = watcher.on(paths.config_dir(), watch.SAVES, supervisor.config_dir_changed)
                stack.enter_context(changes)
            yield supervisor
