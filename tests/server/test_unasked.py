"""Runs that nobody asked for: resumes, their one counter, and the budget that they share."""

import pytest

from cruxd.protocol.runs.operations import Await, CancelRun, Options, Ps, Spawn
from cruxd.protocol.threads.operations import Activity, Answer, Done, Needs
from cruxd.server.hub import Caller
from cruxd.server.runs import unasked
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal

pytestmark = pytest.mark.anyio
LEAD = Caller(1, "lead", "lead-web", "web")
KILLED = {"ending": "died", "cause": "silent", "exit_code": 137}


async def begun(office, count=1, limits=None, **fields):
    host = office.host(resume_after_crash=True, **limits or {})
    for _ in range(count):
        await office.do(Spawn(new="Fix it.", project="web", **fields))
    return host, *await host.take()


async def one_more(office, **fields):
    async def work(tx):
        thread = await threads.load(tx, 1)
        run = await unasked.queue_run(tx, thread, "Again.", why="fixing its tests", **fields)
        await threads.save(tx, thread)
        return run

    return await office.transact(work)


async def test_a_killed_worker_is_resumed_twice_after_a_pause_and_each_push_says_so(office):
    host, job = await begun(office)
    session = host.session(job)
    for pause in (1, 5):
        await host.end(job, **KILLED)
        died = await office.do(Await(item=1, run=job.run))
        assert died["ending"] == "died" and f"will be resumed in {pause}s" in died["note"]
        assert not await host.take()
        assert [run["why"] for run in await office.do(Ps())] == [f"it resumes in {pause}s"]
        office.now += pause
        [job] = await host.take()
        assert job.resume == session and job.brief.count("Fix it.") == 1
        assert job.brief.count("cut short") == 1
    await host.end(job, **KILLED)
    assert not await office.do(Ps())
    assert ["resumed" in push["body"] for push in await office.pushes()] == [True, True, False]


@pytest.mark.parametrize(
    ("facts", "resumed"),
    [
        ({"exit_code": 139}, True),
        ({"cause": "exit", "exit_code": 134}, True),
        ({"cause": "lost"}, True),
        ({"cause": "error", "error": "API Error: 529 Overloaded."}, True),
        ({"cause": "error", "error": "API Error: 500 Internal server error."}, True),
        ({"cause": "error", "error": "API Error: Connection closed mid-response."}, True),
        ({"cause": "error", "error": "stream disconnected before completion"}, True),
        ({"cause": "error", "error": "API Error: 400 max_tokens: 500 is too small"}, False),
        ({"cause": "error", "error": "claude was interrupted, as by Ctrl-C or SIGINT."}, False),
        ({"exit_code": 143}, False),
        ({"exit_code": 130}, False),
        ({"exit_code": 0}, False),
        ({"cause": "timeout", "exit_code": 137}, False),
        ({"cause": "oom", "exit_code": 137}, False),
        ({"exit_code": 137, "cancel": {"actor": "user", "note": "too late"}}, False),
    ],
)
async def test_only_a_death_that_nobody_meant_and_that_may_pass_is_resumed(office, facts, resumed):
    host, job = await begun(office)
    await host.end(job, "died", **facts)
    assert bool(await office.do(Ps())) == resumed


async def test_a_resume_can_be_cancelled_and_can_be_turned_off(office):
    host, job = await begun(office)
    await host.end(job, **KILLED)
    await office.do(CancelRun(item=1, note="leave it"))
    host = office.host(resume_after_crash=False)
    await office.do(Spawn(item=1))
    await host.end(*await host.take(), **KILLED)
    assert not await office.do(Ps())


async def test_three_workers_killed_at_once_do_not_close_the_start_gate(office):
    host, *jobs = await begun(office, 3, {"failure_streak": 3})
    for job in jobs:
        await host.end(job, **KILLED)
    office.now += 1
    assert [job.item for job in await host.take()] == [1, 2, 3]


async def test_after_ten_the_owner_is_asked_once_and_only_a_human_resets_the_count(office):
    host, job = await begun(office)
    await host.end(job)
    for round in range(10):
        run = await one_more(office, kind="review" if round % 2 else "worker")
        assert run.unattended
        await host.end(*await host.take())
    await office.do(Activity(item=1, text="Carry on."), LEAD)
    assert await one_more(office) is await one_more(office) is None
    [need] = await office.do(Needs())
    assert "10 runs that nobody asked for" in need["question"]
    for op in (Spawn(item=1), Answer(item=1, text="Yes.")):
        with pytest.raises(Refusal, match="since a human last spoke"):
            await office.do(op, LEAD)
    await office.do(Answer(item=1, text="Yes."))
    await host.end(*await host.take())
    assert await one_more(office)


async def test_they_share_the_budget_of_the_run_that_began_them(office):
    host, job = await begun(office, options=Options(budget_usd=5))
    await host.end(job, **KILLED, cost_usd=2)
    office.now += 1
    [job] = await host.take()
    assert job.options.budget_usd == 3
    await host.end(job, cost_usd=1)
    await one_more(office, kind="review", options=Options(model="opus"))
    [job] = await host.take()
    assert (job.options.budget_usd, job.options.model) == (2, "opus")
    await host.end(job, cost_usd=1.5)
    await one_more(office)
    [job] = await host.take()
    await host.end(job, **KILLED, cost_usd=0.5)
    assert "will be resumed" not in (await office.do(Await(item=1)))["note"]
    assert "budget of $5 is spent" in (await office.do(Needs()))[0]["question"]
    await office.do(Answer(item=1, text="Go on."))
    assert (await host.take())[0].options.budget_usd == 5


async def test_advice_on_a_closed_thread_or_a_full_conversation_can_be_followed(office):
    host, first, second = await begun(office, 2)
    await office.do(Done(item=1))
    await host.end(first, "died", exit_code=1)
    assert "`cruxd spawn 1 --reopen --resume`" in (await office.do(Await(item=1)))["note"]
    await host.end(second, "died", cause="error", error="Prompt is too long")
    assert "`cruxd spawn 2`" in (await office.do(Await(item=2)))["note"]
