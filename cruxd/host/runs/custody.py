"""Sees each of a daemon's runs to a delivered outcome, whoever launched it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio
import structlog
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from cruxd.config import LiveConfig
from cruxd.contract.outcome import Outcome
from cruxd.host.branches.checkout import Checkout
from cruxd.host.holdings import Holdings
from cruxd.host.link import Link
from cruxd.host.messages import inbox
from cruxd.host.places import worktree_path
from cruxd.host.runs.ending import surveying, tombstones
from cruxd.host.runs.folder import Pids, RunFolder, Spec
from cruxd.host.runs.following import live, overdue
from cruxd.host.runs.starting import keeper
from cruxd.host.runs.supervisor import Supervisor
from cruxd.protocol.base import new_id
from cruxd.protocol.hosts.polling import (
    Assignment,
    Deliver,
    Held,
)
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.linux import disk, watch

log = structlog.get_logger()

_NOT_LAUNCHED = "Its supervisor was stopped before the launch."


class Custody:
    def __init__(
        self,
        supervisor: Supervisor,
        link: Link,
        config: LiveConfig,
        tasks: TaskGroup,
        holdings: Holdings,
        *,
        on_let_go: Callable[[], None],
        on_full_disk: Callable[[], None],
    ) -> None:
        """`on_let_go` is called when a run leaves this host with no outcome from its daemon."""
        self._supervisor = supervisor
        self._state = supervisor.state
        self._link = link
        self._config = config
        self._tasks = tasks
        self._holdings = holdings
        self._on_let_go = on_let_go
        self._on_full_disk = on_full_disk
        self._unlaunched: dict[str, Assignment] = {}  # emptied at launch, so no retry repeats one
        self.stopping: dict[str, Held] = {}  # the runs that the server has asked us to cancel

    def start(self, assignment: Assignment) -> None:
        if assignment.run not in self._holdings.ids:
            self._unlaunched[assignment.run] = assignment
            self.take_up(assignment.run)

    def stop(self, held: Held) -> None:
        self.stopping[held.run] = held
        self._tasks.start_soon(self._place_tombstone, held)

    def take_up(self, run: str, missing: Held | None = None) -> None:
        """`missing` is the server's record of a run that it gave us, and that we did not hold."""
        folder = RunFolder(self._state, run)

        async def task() -> None:
            try:
                await self._run(folder, missing)
            except OSError as error:
                if not (disk.is_full(error) and self._put_back(folder)):
                    raise
            self.stopping.pop(run, None)
            self._unlaunched.pop(run, None)

        self._holdings.hold(run, task)

    async def _run(self, folder: RunFolder, missing: Held | None = None) -> None:
        assignment = self._unlaunched.get(folder.run)
        if folder.final_path.exists():  # the outcome was delivered, but the server has lost it
            if (assignment or missing) and (delivered := folder.outcome()):
                await self._link.deliver(folder, delivered)
            return None
        with folder:
            try:
                while not folder.lock(create=bool(assignment or missing)):
                    await self._stand_by(folder)
                    assignment = missing = None  # the server asks again if the run is still ours
            except FileNotFoundError:
                self.follow_up(folder)  # its foreground supervisor delivered it, or gave it up
            else:
                if outcome := await self._outcome(folder, assignment, missing):
                    await self._link.deliver(folder, outcome)
                    return self.follow_up(folder)
            self._on_let_go()

    async def _outcome(
        self, folder: RunFolder, assignment: Assignment | None, missing: Held | None
    ) -> Outcome | None:
        supervisor = self._supervisor
        if outcome := await supervisor.adopt(folder, self._tell_started):
            return outcome
        if assignment:
            await inbox.stock(self._link, folder, assignment)
            return await supervisor.launch(folder, assignment, self._config(), self._tell_started)
        if missing:
            if missing.cancel:
                await self._place_tombstone(missing)
            if missing.started and not folder.spec():
                return await supervisor.forgotten(folder, self._recall(missing))
            spec = folder.spec() or Spec.now(missing.run, missing.item)
            return await supervisor.never_launched(folder, spec, _NOT_LAUNCHED)
        return await supervisor.give_back(folder)

    async def _stand_by(self, folder: RunFolder) -> None:
        """Waits for a foreground supervisor to let go, and ends the run if it neglects that."""
        supervisor = self._supervisor

        async def step_in() -> None:
            await overdue.neglected(
                folder, supervisor.tombstones, lambda: folder.run in self.stopping
            )
            with suppress(Refusal, OSError):
                outcome = await supervisor.adopt(folder, self._tell_started)
                if not outcome and (held := self.stopping.get(folder.run)):
                    spec = folder.spec() or Spec.now(held.run, held.item)
                    outcome = await supervisor.never_launched(folder, spec, _NOT_LAUNCHED)
                if outcome:
                    await self._link.deliver(folder, outcome)

        async def keep_watch() -> None:
            while folder.path.exists():
                await step_in()
                if folder.path.exists():  # It could not be ended yet, as on a full disk.
                    await anyio.sleep(overdue.PATIENCE)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(keep_watch)
            with suppress(FileNotFoundError):
                await watch.unlocked(folder.path)
            tasks.cancel_scope.cancel()

    def follow_up(self, folder: RunFolder) -> None:
        """Delivers the outcome again once git has answered, if it went without git's facts."""

        async def deliver() -> None:
            if outcome := await in_own_thread(partial(surveying.completed, folder)):
                with suppress(Refusal):
                    await self._link.insist(Deliver(run=folder.run, outcome=outcome))
            surveying.settle(folder)

        if surveying.is_owed(folder):
            self._holdings.hold(new_id(), deliver)

    def _put_back(self, folder: RunFolder) -> bool:
        """Returns a run that a full disk kept from starting to the queue, where a cancel works."""
        assignment = self._unlaunched.get(folder.run)
        if not assignment or folder.read("pids") or keeper.may_yet_launch(folder):
            return False
        if self._supervisor.tombstones.find(assignment.item, folder.run):
            return False
        log.error("disk_full", run=folder.run)
        with suppress(FileNotFoundError):
            folder.discard()
        self._on_full_disk()
        return True

    def _recall(self, held: Held) -> Spec:
        """What can still be known of a run whose folder is gone, so that its work is surveyed."""
        spec = Spec.now(held.run, held.item, project=held.project, session_id=held.session_id)
        if held.item and (tree := worktree_path(self._state, held.project, held.item)).is_dir():
            place = {"workdir": str(tree), "branch": Checkout(tree).branch or f"crux/{held.item}"}
            return spec.model_copy(update=place)
        return spec

    def _tell_started(self, spec: Spec, pids: Pids) -> None:
        self._unlaunched.pop(spec.run, None)
        if pids.worker.alive():
            self._tasks.start_soon(self._link.tell_started, spec, pids)
            self._tasks.start_soon(live.follow, self._link, self._supervisor, spec, pids)

    async def _place_tombstone(self, held: Held) -> None:
        assert held.cancel
        while held.run in self._holdings.ids:
            try:
                await run_sync(self._supervisor.tombstones.place, held.item, held.run, held.cancel)
                return self._supervisor.config_dir_changed(tombstones.FILE)
            except Refusal as refusal:
                log.error("cancel_delayed", item=held.item, run=held.run, error=str(refusal))
                await anyio.sleep(5)
        self.stopping.pop(held.run, None)
        return None
