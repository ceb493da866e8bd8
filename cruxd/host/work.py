"""The daemon as a host: recovers the runs on disk, then takes work from the server."""

import asyncio
import re
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
import structlog
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from cruxd.config import Config, LiveConfig
from cruxd.contract.outcome import Outcome
from cruxd.host import answering, jobs
from cruxd.host.branches.checkout import Checkout
from cruxd.host.link import CURRENT, Link
from cruxd.host.messages import inbox
from cruxd.host.runs.ending import surveying, tombstones
from cruxd.host.runs.folder import NAME, Pids, RunFolder, Spec
from cruxd.host.runs.following import live, overdue
from cruxd.host.runs.starting import keeper
from cruxd.host.runs.starting.launch import worktree_path
from cruxd.host.runs.supervisor import Supervisor
from cruxd.host.setup import projects
from cruxd.protocol.base import new_id
from cruxd.protocol.forges.errands import Automation
from cruxd.protocol.hosts.polling import (
    Assignment,
    Deliver,
    Errand,
    Held,
    Offer,
    Reply,
    TakeWork,
    Work,
)
from cruxd.protocol.messages.mail import Mail
from cruxd.system import git, identity
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.linux import disk, watch
from cruxd.system.text import legible

log = structlog.get_logger()

_POLL = 30
_FULL = "the disk of its host is full; `cruxd gc` may free some"
_FULL_PAUSE = 5  # seconds
_NOT_LAUNCHED = "Its supervisor was stopped before the launch."


def host_name(config: Config) -> str:
    return config.host.name or socket.gethostname()


class Host:
    def __init__(
        self, supervisor: Supervisor, link: Link, config: LiveConfig, tasks: TaskGroup
    ) -> None:
        self._supervisor = supervisor
        self._state = supervisor.state
        self._link = link
        self._config = config
        self._tasks = tasks
        self._poll = anyio.CancelScope()
        self._offer: Offer | None = None
        self._stopping: dict[str, Held] = {}
        self._full_until = 0.0  # The disk was full, so no run is taken before this time.
        self._unlaunched: dict[str, Assignment] = {}  # emptied at launch, so no retry repeats one
        self._mailed: dict[str, set[str]] = {}  # for each run, the mail that it has been given
        self.holding: set[str] = set()  # runs and errands
        self.busy_at = time.monotonic()
        supervisor.on_config_change = self._offer_afresh

    def recover(self, folders: list[RunFolder]) -> None:
        """Takes up the runs and jobs that earlier daemons left. Call it before `take_work`."""
        self._adopt(folders)
        for folder in surveying.owed(self._state):
            self._follow_up(folder)
        for reply in jobs.undelivered(self._state):
            self._hold(reply.errand, partial(self._deliver, reply))

    def _adopt(self, folders: list[RunFolder]) -> None:
        for folder in folders:
            self._hold(folder.run, partial(self._run, folder))

    async def take_work(self) -> None:
        host, turn = identity.folder_id(self._state), 0

        def registered(name: str) -> None:
            if name in ("", projects.REGISTRY):
                self._offer_afresh()

        def announced(name: str) -> None:
            if re.fullmatch(NAME, name):
                self._adopt([RunFolder(self._state, name)])

        watcher = self._supervisor.watcher
        with (
            watcher.on(self._state, watch.RENAMES, registered),
            watcher.on(self._state / "runs" / "open", watch.TOUCHES, announced),
        ):
            while True:
                work = None
                with anyio.CancelScope() as self._poll:
                    work = await self._ask(host, turn)
                if work:
                    turn = work.turn
                    self._take(work)

    async def _ask(self, host: str, turn: int) -> Work | None:
        try:
            self._offer = self._offer or self._make_offer()
            holding, stopping = tuple(self.holding), tuple(self._stopping.keys() & self.holding)
            self._mailed = {run: ids for run, ids in self._mailed.items() if run in self.holding}
            poll = TakeWork(
                host=host,
                turn=turn,
                offer=self._offer,
                holding=tuple(set(holding).union(*self._mailed.values())),
                stopping=stopping,
                wait=_POLL,
            )
            work = await self._link.insist(poll)
        except Refusal as refusal:
            log.error("work_refused", error=str(refusal))
            await anyio.sleep(10)
            return None
        if work == Work(turn=turn):
            self._offer = None  # look afresh while idle, for changes that inotify cannot see
        return work

    def _offer_afresh(self) -> None:
        """Cuts the poll short. If its lost reply held a run, the next poll queues that again."""
        self._offer = None
        self._poll.cancel()

    def _make_offer(self) -> Offer:
        config = self._config()
        repos = projects.known(self._state, config.repos())
        if self._config.trouble:
            log.error("config_broken", error=self._config.trouble)
        checkouts = {slug: git.nearest_checkout(repo) for slug, repo in repos.items()}
        plain = [s for s, top in checkouts.items() if not top and config.project(s).take_turns]
        checkouts |= {slug: repos[slug].resolve() for slug in plain}
        return Offer(
            name=host_name(config),
            projects={slug: legible(str(top)) if top else None for slug, top in checkouts.items()},
            plain=tuple(plain),
            limits=config.limits,
            forges={
                slug: Automation(opens_pulls=project.pr == "auto", label=project.label)
                for slug, project in config.projects.items()
                if project.forge
            },
            lead_may={slug: tuple(config.project(slug).lead_may) for slug in repos},
            clis=config.cli_names(),
            orders={
                f"{slug} {kind}".strip(): (cli, *project.fallback)
                for slug in repos
                for project in [config.project(slug)]
                for kind, cli in project.clis_by_kind().items()
            },
            trouble=self._config.trouble
            or (_FULL if time.monotonic() < self._full_until else None),
        )

    def _take(self, work: Work) -> None:
        for assignment in work.start:
            if assignment.run not in self.holding:
                self._unlaunched[assignment.run] = assignment
                self._hold(
                    assignment.run, partial(self._run, RunFolder(self._state, assignment.run))
                )
        for held in work.stop:
            self._stopping[held.run] = held
            self._tasks.start_soon(self._place_tombstone, held)
        for held in work.missing:
            self._hold(held.run, partial(self._run, RunFolder(self._state, held.run), missing=held))
        for errand in work.errands:
            self._hold(errand.id, self._errand_task(errand))
        for mail in work.mail:
            self._mailed.setdefault(mail.run, set()).add(mail.id)
            self._hold(mail.id, partial(self._post, mail))

    async def _post(self, mail: Mail) -> None:
        await inbox.put(self._link, RunFolder(self._state, mail.run), mail)

    def _hold(self, id: str, task: Callable[[], Awaitable[None]]) -> None:
        """Keeps at a task until it is done. Starting over is safe, as it is after a crash."""

        async def keep_at_it() -> None:
            pause = 1
            while True:
                try:
                    await task()
                    break
                except (Refusal, OSError) as error:  # a full disk, or a server that says no
                    if isinstance(error, OSError) and disk.is_full(error):
                        if self._put_back(id):
                            break
                        pause = 1  # An outcome must take the first room that there is.
                    log.error("run_delayed", run=id, error=str(error))
                except Exception:  # a fault in one run must not stop the supervision of the others
                    log.exception("run_delayed", run=id)
                await anyio.sleep(pause)
                pause = min(pause * 2, 30)
            self.holding.discard(id)
            self._stopping.pop(id, None)
            self._unlaunched.pop(id, None)
            self.busy_at = time.monotonic()

        if id not in self.holding:
            self.holding.add(id)
            self._tasks.start_soon(keep_at_it)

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
                self._follow_up(folder)  # its foreground supervisor delivered it, or gave it up
            else:
                if outcome := await self._outcome(folder, assignment, missing):
                    await self._link.deliver(folder, outcome)
                    return self._follow_up(folder)
            self._poll.cancel()  # the waiting poll still tells the server that this host holds it

    def _follow_up(self, folder: RunFolder) -> None:
        """Delivers the outcome again once git has answered, if it went without git's facts."""

        async def deliver() -> None:
            if outcome := await in_own_thread(partial(surveying.completed, folder)):
                with suppress(Refusal):
                    await self._link.insist(Deliver(run=folder.run, outcome=outcome))
            surveying.settle(folder)

        if surveying.is_owed(folder):
            self._hold(new_id(), deliver)

    async def _stand_by(self, folder: RunFolder) -> None:
        """Waits for a foreground supervisor to let go, and ends the run if it neglects that."""
        supervisor = self._supervisor

        async def step_in() -> None:
            await overdue.neglected(
                folder, supervisor.tombstones, lambda: folder.run in self._stopping
            )
            with suppress(Refusal, OSError):
                outcome = await supervisor.adopt(folder, self._tell_started)
                if not outcome and (held := self._stopping.get(folder.run)):
                    spec = folder.spec() or Spec.now(held.run, held.item)
                    outcome = await supervisor.never_launched(folder, spec, _NOT_LAUNCHED)
                if outcome:
                    await self._link.deliver(folder, outcome)

        async def keep_watch() -> None:
            while folder.path.exists():
                await step_in()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(keep_watch)
            with suppress(FileNotFoundError):
                await watch.unlocked(folder.path)
            tasks.cancel_scope.cancel()

    def _put_back(self, run: str) -> bool:
        """Returns a run that a full disk kept from starting to the queue, where a cancel works."""
        folder = RunFolder(self._state, run)
        if run not in self._unlaunched or folder.read("pids") or keeper.may_yet_launch(folder):
            return False
        if self._supervisor.tombstones.find(self._unlaunched[run].item, run):
            return False
        log.error("disk_full", run=run)
        with suppress(FileNotFoundError):
            folder.discard()
        self._full_until = time.monotonic() + _FULL_PAUSE
        self._offer_afresh()
        asyncio.get_running_loop().call_later(_FULL_PAUSE + 0.1, self._offer_afresh)
        return True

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
        while held.run in self.holding:
            try:
                await run_sync(self._supervisor.tombstones.place, held.item, held.run, held.cancel)
                return self._supervisor.config_dir_changed(tombstones.FILE)
            except Refusal as refusal:
                log.error("cancel_delayed", item=held.item, run=held.run, error=str(refusal))
                await anyio.sleep(5)
        self._stopping.pop(held.run, None)
        return None

    def _errand_task(self, errand: Errand) -> Callable[[], Awaitable[None]]:
        """A task that carries the errand out once. Retrying the task repeats only the delivery."""
        reply: Reply | None = None

        async def task() -> None:
            nonlocal reply
            CURRENT.set(self._link)
            reply = reply or await answering.reply_to(self._state, self._config(), errand)
            await self._deliver(reply)

        return task

    async def _deliver(self, reply: Reply) -> None:
        await self._link.answer(reply)
        await run_sync(jobs.Job(self._state, reply.errand).forget)
