"""Takes one run from its assignment, or from its folder, to an outcome on disk.

Everything is decided from the folder, so a supervisor that has just adopted a run goes through
the same steps as the one that launched it.
"""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import structlog
from anyio.to_thread import run_sync

from cruxd.config import Config
from cruxd.contract.outcome import Outcome
from cruxd.host.runs import room
from cruxd.host.runs.ending import judging, stopping, tombstones
from cruxd.host.runs.folder import Pids, RunFolder, Spec, Stopped, prepare
from cruxd.host.runs.following.bells import Bells
from cruxd.host.runs.following.output import Output
from cruxd.host.runs.following.vigil import Vigil
from cruxd.host.runs.starting import environment, keeper, launch, launch_clock
from cruxd.host.runs.starting.calling_off import UNDO_PATIENCE, unless_stopped
from cruxd.host.runs.starting.placing import NoPlace
from cruxd.host.sandbox import runs as sandbox
from cruxd.protocol.hosts.polling import Assignment
from cruxd.system import children, paths
from cruxd.system.bell import Bell
from cruxd.system.durations import what_is_left
from cruxd.system.errors import Refusal
from cruxd.system.linux import disk, watch
from cruxd.system.linux.processes import boot_id
from cruxd.system.text import one_line

log = structlog.get_logger()

OnStart = Callable[[Spec, Pids], None]

_KEEPER_PATIENCE = 120  # seconds for a keeper to start, which systemd-run can hold up
_STILL_MAKING = "Its worktree was still being made."
_NO_KEEPER = "Its keeper did not start."


def _output_of(folder: RunFolder, spec: Spec) -> Output:
    return Output(folder.path / "stdout", spec.agent)


def _lay_out(folder: RunFolder, spec: Spec, plan: keeper.Launch) -> None:
    room.set_aside(folder.state)
    keeper.lay_out(folder, plan)
    folder.begin(spec)


class Supervisor:
    def __init__(self, state: Path, watcher: watch.Watcher) -> None:
        self.state = state
        self.watcher = watcher
        self.tombstones = tombstones.Tombstones(state)
        self.on_config_change: Callable[[], None] = lambda: None
        self._bells = Bells(watcher)
        self._outputs: WeakValueDictionary[str, Output] = WeakValueDictionary()

    def settled(self, run: str) -> bool:
        """Whether a run's worker has printed its result, and shows no sign of further work."""
        output = self._outputs.get(run)
        return bool(output and output.reader.settled)

    def config_dir_changed(self, name: str) -> None:
        if name in ("", tombstones.FILE):
            self._bells.ring_all()
        if name in ("", "config.toml"):
            self.on_config_change()

    async def launch(
        self,
        folder: RunFolder,
        assignment: Assignment,
        config: Config,
        on_start: OnStart,
        here: Path | None = None,
    ) -> Outcome:
        timeout = launch.timeout_of(config, assignment)
        bare = Spec.now(
            assignment.run, assignment.item, kind=assignment.kind, project=assignment.project
        )
        work = partial(launch.plan, self.state, config, assignment, here)
        try:
            with self._bells.for_tombstones() as bell:
                planned = await unless_stopped(folder, bare, timeout, self.tombstones, bell, work)
        except Refusal as refusal:
            room.require(self.state)  # git may have failed for want of room, which will pass.
            spec = bare.model_copy(update={"project_trouble": isinstance(refusal, NoPlace)})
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
        return await self._start(folder, spec, plan, on_start)

    async def _start(
        self, folder: RunFolder, spec: Spec, plan: keeper.Launch, on_start: OnStart
    ) -> Outcome:
        with self._bells.for_run(folder) as bell:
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
        return await self.never_launched(folder, spec, _NO_KEEPER)

    async def adopt(self, folder: RunFolder, on_start: OnStart) -> Outcome | None:
        """Sees another supervisor's run to its outcome. None if nothing was ever launched."""
        if not (spec := folder.spec()):
            return None
        if outcome := folder.outcome():  # its tombstone may have outlived a crash
            return await run_sync(self.tombstones.settle, spec.item, spec.run, lambda _: outcome)
        if spec.boot != boot_id():  # `pids` is not fsynced, so its absence would prove nothing
            return await self._see_out(folder, spec, None, Bell())
        with self._bells.for_run(folder) as bell:
            if not (pids := await self._launched(folder, spec, bell)):
                if keeper.may_yet_launch(folder):
                    return await self.never_launched(folder, spec, _NO_KEEPER)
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
            if not due and (spec.is_late() or self.tombstones.find(spec.item, spec.run)):
                give_up, due = time.monotonic() + UNDO_PATIENCE, True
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
            await Vigil(folder, spec, pids, output, self.tombstones, self._bells).until_exit(bell)
            seconds = time.monotonic() - spec.awake_at if witnessed else None
            status = child.poll() if child else None  # reaps the keeper, which has exited
            waited = 0 if witnessed else time.time() - folder.exit(spec)[1]
            await stopping.sweep(folder, grace=what_is_left(stopping.GRACE, waited))
            if not folder.read("pids"):
                await run_sync(folder.restore, spec, status)
            return await self._conclude(folder, spec, output, seconds=seconds)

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
        tell = log.warning if outcome.ending in ("died", "unreadable") else log.info
        tell(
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
