"""One project's trouble, or one thread's, holds up no other."""

import pytest

from cruxd.protocol.hosts.operations import Pause
from cruxd.protocol.runs.operations import Ps, Spawn
from cruxd.protocol.threads.operations import Answer, Done, Needs, NewThread
from cruxd.system.errors import Refusal

pytestmark = pytest.mark.anyio
BROKEN = {"cause": "launch", "project_trouble": True, "session_id": None, "seconds": 900}


async def spawn(office, project="web", **fields):
    return (await office.do(Spawn(new="Fix it.", project=project, **fields)))["item"]


async def test_a_broken_setup_holds_its_project_until_a_trial_gets_through(office):
    host = office.host(("web", "api"), failure_streak=3)
    for _ in range(3):
        await spawn(office)
        await host.end(*await host.take(), "died", **BROKEN)
    assert "runs in web keep failing to start" in (await office.pushes())[-1]["body"]
    for project in ("web", "web", "web", "api"):
        healthy = await spawn(office, project)
    [job] = await host.take()
    assert job.item == healthy
    await host.end(job)
    assert all("next try in 1m" in run["why"] for run in await office.do(Ps()))

    office.now += 60
    await host.end(*await host.take(), "died", **BROKEN)
    office.now += 60
    assert not await host.take()
    office.now += 240
    await host.end(*await host.take())
    await spawn(office)
    assert len(await host.take()) == 2


async def test_unpause_releases_a_project(office):
    host = office.host(failure_streak=1)
    await spawn(office)
    await host.end(*await host.take(), "died", **BROKEN)
    await spawn(office)
    assert not await host.take()
    await office.do(Pause(paused=False))
    assert await host.take()


async def test_workers_take_turns_in_a_folder_that_is_no_repo(office):
    host = office.host(("web", "api"))
    host.offer = host.offer.model_copy(update={"plain": ("web",)})
    for project, in_place in (("web", False), ("web", True), ("web", False), ("api", False)):
        await spawn(office, project, in_place=in_place)
    first, other = await host.take()
    assert (first.item, other.item) == (1, 4)
    assert (await office.do(Ps(item=3)))[0]["why"] == "#1 is working in the same checkout"
    for item in (2, 3):
        await host.end(first)
        [first] = await host.take()
        assert first.item == item


@pytest.mark.parametrize("drop", [True, False])
async def test_after_a_thread_that_will_not_report_is_refused_or_raises_a_need(office, drop):
    host = office.host()
    await office.do(NewThread(project="web", text="Never begun."))
    waiting = await spawn(office, after=1)
    await office.do(Done(item=1, drop=drop))
    [need] = await office.do(Needs())
    assert need["item"] == waiting and "will not report" in need["question"]
    with pytest.raises(Refusal, match="will not report, and nothing was queued"):
        await spawn(office, after=1)
    assert not await office.do(Ps())
    await office.do(Answer(item=waiting, text="Start anyway."))
    [job] = await host.take()
    assert job.item == waiting and "Fix it." in job.brief


async def test_dropping_a_running_thread_tells_of_its_dependants_once_its_run_has_ended(office):
    host = office.host()
    await spawn(office)
    waiting = await spawn(office, after=1)
    [job] = await host.take()
    await office.do(Done(item=1, drop=True))
    await host.end(job)
    assert [need["item"] for need in await office.do(Needs())] == [waiting]
