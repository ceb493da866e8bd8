"""The server in this process, on a real database and a clock that the test moves."""

from contextlib import asynccontextmanager

from cruxd.config import Config
from cruxd.contract.outcome import Outcome
from cruxd.protocol.hosts.limits import Limits
from cruxd.protocol.hosts.polling import Deliver, Offer, Reply, Started, TakeWork, Work
from cruxd.server.accounts.handlers import ensure_first
from cruxd.server.checks import flow
from cruxd.server.features import HANDLERS, HOOKS
from cruxd.server.hosts import errands
from cruxd.server.hub import NO_ACCOUNT, OPERATOR, Hub
from cruxd.server.store import database_at

NO_LIMITS = dict.fromkeys(Limits.model_fields, 0) | {
    "resume_after_quota": True,
    "resume_after_crash": False,
}


class Office:
    def __init__(self, db, instance):
        self.now = 1_800_000_000.0
        self.config = Config()
        self.db = db
        self.hub = Hub(db, lambda: self.config, instance, HANDLERS)
        db.clock, db.hooks = lambda: self.now, HOOKS

    async def do(self, op, caller=OPERATOR, **options):
        return await self.hub.perform(caller, op, **options)

    async def transact(self, work, account=OPERATOR.account):
        return await self.db.transact(account, work)

    async def sql(self, text):
        return await self.transact(lambda tx: tx._execute(text, {}))

    async def pushes(self):
        return await self.sql("SELECT * FROM pushes ORDER BY id")

    def host(self, projects=("web",), name="laptop", caller=OPERATOR, **limits):
        offer = Offer(
            name=name,
            projects={slug: f"/code/{slug}" for slug in projects},
            limits=Limits(**NO_LIMITS | limits),
        )
        return PlayedHost(self, offer, caller)


class PlayedHost:
    """A host's side of the protocol, with no processes behind it."""

    def __init__(self, office, offer, caller):
        self.office, self.offer, self.caller = office, offer, caller
        self.id = offer.name.encode().hex().ljust(12, "0")[:32]
        self.turn, self.holding = 0, set()

    async def poll(self):
        while True:
            ask = TakeWork(host=self.id, turn=self.turn, offer=self.offer, holding=self.holding)
            work = await self.office.do(ask, self.caller)
            stale, self.turn = work.turn != self.turn and work == Work(turn=work.turn), work.turn
            if not stale:
                self.holding |= {job.run for job in work.start}
                return work

    async def take(self):
        """Polls, and starts whatever it is handed."""
        jobs = (await self.poll()).start
        for job in jobs:
            started = Started(run=job.run, pid=1, session_id=self.session(job), workdir="/code")
            await self.office.do(started, self.caller)
        return jobs

    async def check(self):
        """Lets the checks of the runs that have ended pass, and starts nothing."""
        await flow.REACTOR.duty(self.office.hub, self.caller.account)
        for errand in await self.office.transact(lambda tx: errands.waiting_for(tx, self.id)):
            sight = {"head": "c0ffee", "into": "main", "has_work": True}
            found = {"sight": sight, "rules": {"fix_rounds": 0, "review": False}, "tests": "passed"}
            await self.office.do(Reply(errand=errand.id, answer=found), self.caller)

    def session(self, job):
        return job.resume or f"session-{job.run}"

    async def end(self, job, ending="reported", **fields):
        usual = {"report": "Done." if ending == "reported" else None, "seconds": 1}
        usual |= {"cause": "silent" if ending == "died" else None, "session_id": self.session(job)}
        outcome = Outcome(run=job.run, ending=ending, **usual | fields)
        await self.office.do(Deliver(run=job.run, outcome=outcome), self.caller)
        self.holding.discard(job.run)


@asynccontextmanager
async def opened(location, instance="first"):
    db = database_at(location)
    async with db.open():
        await db.transact(NO_ACCOUNT, ensure_first)
        yield Office(db, instance)
