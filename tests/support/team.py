"""A project under the coordinator, in the office, with the test playing its host."""

from cruxd.config import Config
from cruxd.protocol.changes.operations import (
    AddAgent,
    AddChange,
    GiveGrant,
    ShowChange,
    SwarmStatus,
)
from cruxd.protocol.hosts.polling import Reply, Started
from cruxd.protocol.threads.operations import Tail
from cruxd.server.branches import jobs
from cruxd.server.changes import tick, turns
from cruxd.server.checks import flow
from cruxd.server.hub import fingerprint
from cruxd.server.leads import members

BASE = "0" * 40


class Team:
    def __init__(self, office):
        self.office, self.host = office, office.host()
        self.heads, self.dirty, self.failing = {}, set(), set()
        self.failure, self.refusal = "1 test failed", None
        self.sights, self.verdict = {}, "failed"
        self.rules = {"fix_rounds": 2, "review": False}
        self.jobs = {}  # the open runs, by thread

    def configure(self, **coordinator):
        self.office.config = Config.model_validate({"coordinator": coordinator})

    async def grant(self, *scope, **fields):
        await self.office.do(GiveGrant(lead="lead-web", project="web", scope=scope, **fields))

    async def agent(self, name, **fields):
        await self.office.do(AddAgent(name=name, project="web", **fields))

    async def change(self, slug, ready=True, **fields):
        add = AddChange(slug=slug, project="web", text=f"Do {slug}.", ready=ready, **fields)
        return (await self.office.do(add))["item"]

    async def tail(self, name):
        await self.office.do(Tail(project="web", actor=name, after="now"))

    async def show(self, slug):
        return await self.office.do(ShowChange(slug=slug))

    async def board(self):
        return await self.office.do(SwarmStatus())

    async def tick(self):
        await self.office.transact(lambda tx: tick.duty(self.office.hub, tx))

    async def serve(self):
        """Does what a host would, and says whether there was anything to do."""
        work = await self.host.poll()
        for job in work.start:
            self.jobs[job.item] = job
            place = {"branch": f"crux/{job.item}", "base": BASE} if job.item else {}
            session = self.host.session(job)
            await self.office.do(
                Started(run=job.run, pid=1, session_id=session, workdir="/w", **place)
            )
        for errand in work.errands:
            await self.office.do(
                Reply(errand=errand.id, answer=self.answer(errand), refusal=self.refusal)
            )
        return bool(work.start or work.errands)

    def answer(self, errand):
        asked = errand.details
        if errand.task == "check_branch":
            return self.check(asked["subject"]["item"], asked["test"])
        if errand.task == "merge_branches":
            merged = {"status": "merged", "into": "main", "commit": "f" * 40}
            items = [wanted["subject"]["item"] for wanted in asked["wanted"]]
            results = {item: merged | {"head": self.heads.get(item, BASE)} for item in items}
            return {"results": results, "rules": self.rules}
        item, head = asked["item"], self.heads.get(asked["item"], BASE)
        if errand.task == "try_gate":
            return {"failure": self.failure if asked["head"] in self.failing else None}
        return {
            "branch": f"crux/{item}",
            "workdir": "/w",
            "base": BASE if asked["make"] else None,
            "head": head,
            "has_worktree": True,
            "unsaved": "it is dirty" if item in self.dirty else None,
        }

    def check(self, item, test):
        head = self.heads.get(item, BASE)
        sight = {"head": head, "into": "main", "target": BASE, "has_work": head != BASE}
        sight |= self.sights.get(item, {})
        found = {"sight": sight, "rules": self.rules}
        if not test or sight.get("conflicts"):
            return found
        if head in self.failing:
            return found | {"tests": self.verdict, "output": self.failure}
        return found | {"tests": "passed"}

    async def settle(self, after=0):
        """Lets time pass, and then everything happen that takes no more of it."""
        self.office.now += after
        busy = True
        while busy:
            await turns.REACTOR.duty(self.office.hub, 1)
            await flow.REACTOR.duty(self.office.hub, 1)
            await self.office.transact(lambda tx: jobs.duty(self.office.hub, tx))
            await self.tick()
            await self.office.transact(members.wake)
            busy = await self.serve()

    def commit(self, item):
        self.heads[item] = fingerprint(f"{item} {self.heads.get(item)}")[:40]
        return self.heads[item]

    async def end(self, item, ending="reported", **fields):
        """Ends the thread's open run."""
        fields.setdefault("head", self.heads.get(item, BASE))
        await self.host.end(self.jobs.pop(item), ending, **fields)
        await self.settle()

    async def caller(self, item):
        return await self.office.hub.authenticate(self.jobs[item].token)

    async def messages(self, to=None):
        rows = await self.office.sql("SELECT * FROM events WHERE type = 'message' ORDER BY id")
        return [row for row in rows if to in (None, row["recipient"])]

    async def texts(self, to=None):
        return [row["text"] for row in await self.messages(to)]
