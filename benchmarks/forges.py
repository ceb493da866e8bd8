"""Counts the requests with which 100 open pull requests are followed, on a clock that is moved."""

import os

import anyio

from cruxd.host.forges.github import GitHub
from tests.support import github
from tests.support.desk import Desk
from tests.support.office import opened
from tests.support.repos import make_repo

PULLS, ALLOWANCE = 100, 5000


async def _hour(desk):
    desk.hub.requests.clear()
    for _ in range(60):
        await desk.settle(60)
    return len(desk.hub.requests), desk.hub.charged


async def _measure(scratch):
    os.environ["FORGE_TOKEN"], GitHub.write_spacing = github.TOKEN, 0
    repo = make_repo(scratch / "web")
    with github.serving(repo, scratch) as hub:
        async with opened(str(scratch / "forges.db")) as office:
            desk = Desk(office, hub, repo, scratch / "state")
            desk.configure(label="crux")
            for number in range(PULLS):
                pull = (await desk.pr(await desk.thread({f"file{number}": "1\n"})))["pull_request"]
                hub.statuses[pull["head"]] = [{"context": "lint", "state": "success"}]
                hub.check_runs[pull["head"]] = [{"name": "unit", "conclusion": "success"}]
            rows = [("The hour after all were opened", *await _hour(desk))]
            await desk.settle(3 * 3600)
            rows.append(("An hour at rest", *await _hour(desk)))
            desk.restart()
            rows.append(("An hour at rest, after a restart", *await _hour(desk)))
    return rows


def measure(scratch):
    """For each hour: its name, the requests sent, and those that GitHub would count."""
    return anyio.run(_measure, scratch)
