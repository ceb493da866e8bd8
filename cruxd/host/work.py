"""The daemon as a host: recovers the runs on disk, then takes work from the server."""

import asyncio
import re
import time
from functools import partial

import anyio
import structlog
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from cruxd.config import LiveConfig
from cruxd.host import answering, jobs
from cruxd.host.holdings import Holdings, Task
from cruxd.host.link import CURRENT, Link
from cruxd.host.messages import inbox
from cruxd.host.offering import make_offer
from cruxd.host.runs.custody import Custody
from cruxd.host.runs.ending import surveying
from cruxd.host.runs.folder import NAME, RunFolder
from cruxd.host.runs.supervisor import Supervisor
from cruxd.host.setup import projects
from cruxd.protocol.hosts.polling import (
    Errand,
    Offer,
    Reply,
    TakeWork,
    Work,
)
from cruxd.system import identity
from cruxd.system.errors import Refusal
from cruxd.system.linux import watch

log = structlog.get_logger()

_POLL = 30
_FULL = "the disk of its host is full; `cruxd gc` may free some"
_FULL_PAUSE = 5  # seconds


class Host:
    def __init__(
        self, supervisor: Supervisor, link: Link, config: LiveConfig, tasks: TaskGroup
    ) -> None:
        self._supervisor = supervisor
        self._state = supervisor.state
        self._link = link
        self._config = config
        self._poll = anyio.CancelScope()
        self._offer: Offer | None = None
        self._full_until = 0.0  # The disk was full, so no run is taken before this time.
        self._mailed: dict[str, set[str]] = {}  # for each run, the mail that it has been given
        self.holdings = Holdings(tasks)
        self._runs = Custody(
            supervisor,
            link,
            config,
            tasks,
            self.holdings,
            on_let_go=self._poll_afresh,  # The waiting poll still says that this host holds it.
            on_full_disk=self._wait_for_room,
        )
        supervisor.on_config_change = self._offer_afresh

    def recover(self, folders: list[RunFolder]) -> None:
        """Takes up the runs and jobs that earlier daemons left. Call it before `take_work`."""
        for folder in folders:
            self._runs.take_up(folder.run)
        for folder in surveying.owed(self._state):
            self._runs.follow_up(folder)
        for reply in jobs.undelivered(self._state):
            self.holdings.hold(reply.errand, partial(self._deliver, reply))

    async def take_work(self) -> None:
        host, turn = identity.folder_id(self._state), 0

        def registered(name: str) -> None:
            if name in ("", projects.REGISTRY):
                self._offer_afresh()

        def announced(name: str) -> None:
            if re.fullmatch(NAME, name):
                self._runs.take_up(name)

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
            held = self.holdings.ids
            self._mailed = {run: ids for run, ids in self._mailed.items() if run in held}
            poll = TakeWork(
                host=host,
                turn=turn,
                offer=self._offer,
                holding=tuple(held.union(*self._mailed.values())),
                stopping=tuple(self._runs.stopping.keys() & held),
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

    def _make_offer(self) -> Offer:
        config, broken = self._config(), self._config.trouble
        if broken:
            log.error("config_broken", error=broken)
        full = _FULL if time.monotonic() < self._full_until else None
        return make_offer(self._state, config, broken or full)

    def _poll_afresh(self) -> None:
        """Cuts the poll short. If its lost reply held a run, the next poll queues that again."""
        self._poll.cancel()

    def _offer_afresh(self) -> None:
        self._offer = None
        self._poll_afresh()

    def _wait_for_room(self) -> None:
        self._full_until = time.monotonic() + _FULL_PAUSE
        self._offer_afresh()
        asyncio.get_running_loop().call_later(_FULL_PAUSE + 0.1, self._offer_afresh)

    def _take(self, work: Work) -> None:
        for assignment in work.start:
            self._runs.start(assignment)
        for held in work.stop:
            self._runs.stop(held)
        for held in work.missing:
            self._runs.take_up(held.run, missing=held)
        for errand in work.errands:
            self.holdings.hold(errand.id, self._errand_task(errand))
        for mail in work.mail:
            self._mailed.setdefault(mail.run, set()).add(mail.id)
            folder = RunFolder(self._state, mail.run)
            self.holdings.hold(mail.id, partial(inbox.put, self._link, folder, mail))

    def _errand_task(self, errand: Errand) -> Task:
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
