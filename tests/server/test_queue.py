"""The queue and the start gate on the server, with played hosts and a clock that the test moves."""

import pytest

from cruxd.protocol.hosts.operations import Pause
from cruxd.protocol.runs.operations import CancelRun, Options, Ps, Spawn
from cruxd.protocol.threads.operations import Answer, Done, MoveThread, Need, NewThread
from cruxd.server.hub import Caller
from cruxd.system.errors import Refusal
from tests.support.databases import fresh_database
from tests.support.office import opened

LEAD = Caller(1, "lead", "lead-web", "web")
BRANCH = {"worktree": True, "branch": "crux/1", "head": "c0ffee"}


async def spawn(office, count=1, project="web", **fields):
    for _ in range(count):
        item = (await office.do(Spawn(new="Fix it.", project=project, **fields)))["item"]
    return item


async def whys(office):
    return [run["why"] for run in await office.do(Ps()) if run["why"]]


async def probe(host):
    [job] = await host.take()
    assert job.item is None
    return job


async def test_slots_are_shared_among_projects_and_each_is_served_in_order(office):
    host = office.host(("web", "api", "cli"), max_workers=2)
    for project, count in (("web", 6), ("api", 2), ("cli", 2)):
        await spawn(office, count, project)
    running = list(await host.take())
    assert await whys(office) == ["all 2 worker slots are in use"] * 8
    order = [job.item for job in running]
    while running:
        office.now += 1
        await host.end(running.pop(0))
        jobs = await host.take()
        running, order = [*running, *jobs], order + [job.item for job in jobs]
        assert len(running) <= 2
    assert order == [1, 7, 9, 2, 8, 10, 3, 4, 5, 6]


async def test_work_goes_only_to_a_host_with_the_project_and_stays_with_its_worktree(office):
    laptop, desk = office.host(), office.host(name="desk")
    await spawn(office, project="api")
    item = await spawn(office)
    [job] = await laptop.take()
    await laptop.end(job, **BRANCH)
    await office.do(Spawn(item=item, in_place=True))
    assert await desk.take() == ()
    [job] = await laptop.take()
    assert (job.item, job.in_place, job.has_worktree) == (item, False, True)
    assert "no host has the project api" in (await whys(office))[0]


async def test_a_routed_thread_starts_afresh_and_finds_its_worktree_when_it_comes_back(office):
    host = office.host(("web", "api"))
    item = await spawn(office, options=Options(base="c0ffee"))
    [job] = await host.take()
    worker = Caller(1, "worker", "worker-1", "web", item, job.run)
    await office.do(Need(item=item, kind="decide", question="Is this the API's?"), worker)
    await host.end(job, **BRANCH)
    await office.do(MoveThread(item=item, project="api", note="It is."))
    await office.do(Answer(item=item, text="Yes."))
    [job] = await host.take()
    assert (job.project, job.resume, job.options.base) == ("api", None, None)
    assert "Fix it." in job.brief and job.letters[0].text == "Yes." and not job.has_worktree
    await host.end(job, **BRANCH)
    await office.do(Spawn(item=item))
    await office.do(MoveThread(item=item, project="web", note="It is not."))
    assert await host.take() == ()
    await office.do(Spawn(item=item))
    assert [(job.project, job.has_worktree) for job in await host.take()] == [("web", True)]


async def test_in_place_runs_take_turns_and_hold_up_nobody_else(office):
    host = office.host()
    await spawn(office, 2, in_place=True)
    await spawn(office)
    first, third = await host.take()
    assert (first.item, third.item) == (1, 3)
    assert await whys(office) == ["#1 is working in the same checkout"]
    await host.end(first)
    assert [job.item for job in await host.take()] == [2]


async def test_after_waits_for_a_report_with_no_need_then_branches_from_it(office):
    host, other = office.host(), office.host(name="desk")
    first = await spawn(office)
    second = await spawn(office, after=first, options=Options(base="older", model="opus"))
    [job] = await host.take()
    await host.end(job, "died", **BRANCH)
    assert await host.take() == ()
    assert f"after #{first}" in (await whys(office))[0]
    await office.do(Spawn(item=first))
    [job] = await host.take()
    await office.do(Need(item=first, kind="decide", question="Which?"))
    await host.end(job, **BRANCH)
    assert await host.take() == ()
    await office.do(Answer(item=first, text="That."))
    await host.check()
    assert await other.take() == ()
    [job] = await host.take()
    assert (job.item, job.options.base, job.options.model) == (second, "c0ffee", "opus")


async def test_after_a_thread_that_has_reported_starts_at_once_unless_it_was_dropped(office):
    host = office.host(("web", "api"))
    first = await spawn(office)
    await host.end(*await host.take(), snapshot="refs/crux/1/ab", **BRANCH)
    await spawn(office, after=first)
    await spawn(office, project="api", after=first)
    await host.check()
    bases = {job.project: job.options.base for job in await host.take()}
    assert bases == {"web": "refs/crux/1/ab", "api": None}
    await office.do(Done(item=first, drop=True))
    with pytest.raises(Refusal, match="will not report"):
        await spawn(office, after=first)
    assert await host.take() == ()


async def test_after_goes_by_the_latest_run_so_a_cancel_never_sets_work_going(office):
    host = office.host()
    first = await spawn(office)
    await host.end(*await host.take(), **BRANCH)
    await office.do(Spawn(item=first))
    await spawn(office, after=first)
    await office.do(CancelRun(item=first, note="Wrong approach."))
    assert await host.take() == ()


async def test_cycles_and_unknown_threads_are_refused_and_leave_nothing(office):
    first = (await office.do(NewThread(project="web", text="First.")))["id"]
    third = await spawn(office, after=await spawn(office, after=first))
    with pytest.raises(Refusal, match="#1 after #3 after #2 after #1"):
        await office.do(Spawn(item=first, after=third))
    with pytest.raises(Refusal, match="#1 after #1"):
        await office.do(Spawn(item=first, after=first))
    with pytest.raises(Refusal, match="no thread #99"):
        await spawn(office, after=99)
    assert len(await office.sql("SELECT id FROM items")) == 3


async def test_a_limit_is_one_push_then_one_trial_then_the_resumes_go_first(office):
    host = office.host(max_workers=3)
    await spawn(office, 6)
    hit = await host.take()
    for job in hit:
        await host.end(job, "died", cause="quota", resets_at=office.now + 7200, total_cost_usd=2)
        assert await host.take() == ()
    assert await whys(office) == ["on claude, the usage limit was reached; next try in 2h 00m"] * 6
    office.now += 7199
    assert await host.take() == ()
    office.now += 1
    [trial] = await host.take()
    assert (trial.item, trial.resume, trial.spent) == (1, host.session(hit[0]), 2)
    assert await host.take() == ()
    await host.end(trial)
    assert [job.item for job in await host.take()] == [2, 3, 4]
    [push] = await office.pushes()
    assert "usage limit" in push["body"]


async def test_a_run_is_resumed_three_times_at_most_on_a_growing_backoff(office):
    host = office.host()
    await spawn(office)
    await host.end(*await host.take(), "died", cause="quota")
    for wait in (60, 900, 3600):
        office.now += wait - 1
        assert await host.take() == ()
        office.now += 1
        if wait > 60:
            await host.end(await probe(host))
        await host.end(*await host.take(), "died", cause="quota")
    assert await office.do(Ps()) == []
    assert len(await office.pushes()) == 1


@pytest.mark.parametrize("cause", ["auth", "quota", "error"])
async def test_a_whole_night_of_refusals_costs_no_queued_run(office, cause):
    host = office.host(max_workers=1, failure_streak=1)
    await spawn(office, 3)
    await host.end(*await host.take(), "died", cause=cause)
    for _ in range(12):
        office.now += 3600
        await host.end(*await host.take(), "died", cause=cause)
    office.now += 3600
    await host.end(await probe(host))
    served = []
    while jobs := await host.take():
        served.append(jobs[0].item)
        await host.end(*jobs)
    assert served == ([1, 2, 3] if cause == "quota" else [2, 3])
    assert len(await office.pushes()) == 1


async def test_a_probe_that_was_never_received_is_not_made_twice(office):
    host = office.host(max_workers=1)
    await spawn(office, 2)
    await host.end(*await host.take(), "died", cause="auth")
    office.now += 60
    await host.poll()
    host.holding.clear()
    await host.end(await probe(host))
    await host.end(*await host.take())
    assert await office.do(Ps()) == []


@pytest.mark.parametrize(("cause", "resuming"), [("quota", False), ("auth", True)])
async def test_nothing_else_is_resumed_and_queued_runs_stay_queued(office, cause, resuming):
    host = office.host(max_workers=1, resume_after_quota=resuming)
    await spawn(office, 2)
    await host.end(*await host.take(), "died", cause=cause)
    assert await host.take() == ()
    assert [run["item"] for run in await office.do(Ps())] == [2]


async def test_a_limit_in_new_words_trips_the_breaker_and_a_lasting_trial_opens_it(office):
    host = office.host(max_workers=1, failure_streak=3)
    await spawn(office, 20)
    for _ in range(3):
        await host.end(*await host.take(), "died", cause="error", error="Come back later.")
    assert await host.take() == ()
    office.now += 60
    await host.end(await probe(host), "died", cause="launch")  # which says nothing of claude
    await host.end(*await host.take(), "died", cause="error")
    assert ["Starts are held" in push["body"] for push in await office.pushes()] == [0, 0, 1]
    host.offer = office.host(max_workers=3, failure_streak=3).offer
    office.now += 300
    await host.end(await probe(host))
    assert len(await host.take()) == 1
    office.now += 600
    assert len(await host.take()) == 2


async def test_starts_are_spaced_and_counted_by_the_hour(office):
    host = office.host(start_spacing=2, starts_per_hour=2)
    await spawn(office, 3)
    started = []
    for step in (0, 1, 1, 2, 3595, 1):
        office.now += step
        started.append(len(await host.take()))
    assert started == [1, 0, 1, 0, 0, 1]


async def test_the_daily_cap_stops_only_unattended_runs_with_one_push(office):
    host = office.host(unattended_usd_per_day=5)
    await office.do(Spawn(new="One."), LEAD)
    await host.end(*await host.take(), cost_usd=5)
    await office.do(Spawn(new="Two."), LEAD)
    human = await spawn(office)
    assert [job.item for job in await host.take()] == [human]
    assert await host.take() == ()
    assert await whys(office) == ["limits.unattended_usd_per_day is spent until tomorrow"]
    assert [push["title"] for push in await office.pushes()] == ["Daily cap reached"]
    office.now += 25 * 3600
    assert [job.item for job in await host.take()] == [2]


async def test_a_lead_spawns_three_times_on_a_thread_until_a_human_speaks(office):
    host = office.host()
    item = (await office.do(NewThread(project="web", text="Hard.")))["id"]
    for _ in range(3):
        await office.do(Spawn(item=item), LEAD)
        await host.end(*await host.take())
    with pytest.raises(Refusal, match="since a human last spoke"):
        await office.do(Spawn(item=item), LEAD)
    await office.do(Need(item=item, kind="decide", question="Go on?"), LEAD)
    await office.do(Answer(item=item, text="Yes."))
    assert (await office.do(Spawn(item=item), LEAD))["item"] == item


async def test_an_incident_and_a_pause_survive_a_restart_until_unpause(tmp_path):
    location = fresh_database(tmp_path)
    async with opened(location) as office:
        laptop, desk = office.host(), office.host(name="desk")
        await desk.poll()
        await spawn(office)
        await laptop.end(*await laptop.take(), "died", cause="auth")
        await office.do(Pause(paused=True, host="desk"))
        await spawn(office, 2)
    async with opened(location) as office:
        laptop, desk = office.host(), office.host(name="desk")
        assert (await laptop.take(), await desk.take()) == ((), ())
        await office.do(Pause(paused=False, host="laptop"))
        assert (len(await desk.take()), len(await laptop.take())) == (0, 2)
        assert "claude auth login" in (await office.pushes())[0]["body"]
