"""An office whose host really does its errands, in a repo on the stand-in for GitHub.

Only the worker is played: the test says what it commits and reports.
"""

from cruxd.config import Config
from cruxd.host import answering, places
from cruxd.host.branches.making import worktrees
from cruxd.host.forges import connecting
from cruxd.protocol.forges.errands import Automation
from cruxd.protocol.forges.operations import OpenPull
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Show
from cruxd.server.features import REACTORS
from cruxd.server.forges import following
from cruxd.server.hub import FIRST_ACCOUNT
from tests.support.repos import commit, git


class Desk:
    """The token is in the variable FORGE_TOKEN, which whoever makes a desk must set."""

    def __init__(self, office, hub, repo, state):
        self.office, self.hub, self.repo, self.state = office, hub, repo, state
        self.host = office.host()
        state.mkdir()
        self.configure()

    def configure(self, **keys):
        forge = {"forge": "github", "forge_url": self.hub.url, "forge_token": "FORGE_TOKEN"}
        web = {"repo": str(self.repo), "sandbox": False, "fix_rounds": 0, **forge, **keys}
        self.config = Config.model_validate({"projects": {"web": web}})
        automation = Automation(opens_pulls=keys.get("pr") == "auto", label=keys.get("label"))
        self.host.offer = self.host.offer.model_copy(update={"forges": {"web": automation}})
        self.jobs = []

    def restart(self):
        """The host forgets its cached pages, and any pause."""
        connecting._MEMORIES.clear()

    async def settle(self, seconds=0):
        """Lets time pass, and then lets the server and the host act until neither has work."""
        self.office.now += seconds
        idle = 0
        while idle < 2:
            for reactor in REACTORS:
                await reactor.duty(self.office.hub, FIRST_ACCOUNT)
            await self.office.transact(following.duty)
            work = await self.host.poll()
            self.jobs += work.start
            for errand in work.errands:
                await self.office.do(await answering.reply_to(self.state, self.config, errand))
            idle = 0 if work.errands else idle + 1

    def worktree(self, item=1):
        return places.worktree_path(self.state, "web", item)

    async def work(self, files, report="Done.", before=None):
        """Plays the next worker, and returns what it was told. `before` is git's arguments."""
        await self.settle()
        job = self.jobs.pop(0)
        path, branch = self.worktree(job.item), f"crux/{job.item}"
        base = worktrees.ensure(self.repo, path, branch, job.options.base, ours=job.has_worktree)
        if before:
            git(path, *before)
        head = commit(path, files) if files else git(path, "rev-parse", "HEAD")
        place = {"workdir": str(path), "branch": branch, "base": base, "head": head}
        heard = [letter.id for letter in job.letters]
        await self.host.end(job, report=report, worktree=True, heard=heard, **place)
        await self.settle()
        return "\n".join([job.brief, *(f"{each.sender}: {each.text}" for each in job.letters)])

    async def thread(self, files, **how):
        item = (await self.office.do(Spawn(new="Greet", project="web")))["item"]
        await self.work(files, **how)
        return item

    async def pr(self, item=1, **fields):
        await self.office.do(op := OpenPull(item=item, **fields))
        await self.settle()
        return await self.office.do(op)

    async def show(self, item=1):
        return await self.office.do(Show(item=item))
