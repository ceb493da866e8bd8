"""The second witness, rule by rule, on a clock that the test moves."""

from functools import partial

import pytest

from cruxd.protocol.accounts.operations import AddAccount, ChangeSettings
from cruxd.protocol.runs.operations import CancelRun, Ps, Reconcile, Spawn
from cruxd.protocol.threads.operations import Accept, Activity, Done, Need, NewThread, Show
from cruxd.server.hub import OPERATOR, Caller, Hub
from cruxd.server.runs import reconciler
from cruxd.system.errors import Refusal

LIMIT = 240 * 60


@pytest.fixture
def host(office):
    return office.host()


@pytest.fixture
async def job(office, host):
    await office.do(Spawn(new="Fix it.", project="web"))
    [job] = await host.take()
    return job


async def flagged_after(office, seconds, **options):
    office.now += seconds
    return [flag["item"] for flag in await office.do(Reconcile(**options))]


async def settle(office, **silence):
    await office.do(ChangeSettings(worker_silence=silence))


async def silent_notes(office):
    return [a for a in (await office.do(Show(item=1)))["activities"] if a["type"] == "silent"]


async def worker_posts(office, job):
    await office.do(Activity(text="Still here."), await office.hub.authenticate(job.token))


async def test_by_default_it_only_announces_and_claims_only_silence(office, job):
    assert await flagged_after(office, LIMIT - 1) == []
    assert await flagged_after(office, 1) == [1]
    thread, [note] = await office.do(Show(item=1)), await silent_notes(office)
    assert thread["state"] == "working"
    assert thread["status"] == "nothing heard from the worker for 4h 00m"
    assert (note["actor"], note["run"]) == ("reconciler", job.run)
    assert "may still be working" in note["text"]
    assert await office.pushes() == []


async def test_a_run_is_flagged_again_only_after_its_worker_was_heard(office, job):
    assert await flagged_after(office, LIMIT) == [1]
    assert await flagged_after(office, LIMIT * 3) == []
    await worker_posts(office, job)
    assert await flagged_after(office, LIMIT - 1) == []
    assert await flagged_after(office, 1) == [1]


@pytest.mark.parametrize("actor", ["user", "lead-web", "router", "supervisor", "worker-1"])
async def test_nobody_else_counts_as_the_worker_whatever_their_byline(office, host, job, actor):
    office.now += LIMIT - 1
    await office.do(Activity(item=1, text="Any news?", actor=actor))
    await host.poll()
    assert await flagged_after(office, 1) == [1]


async def test_the_next_run_starts_with_its_own_clock_and_flag(office, host, job):
    assert await flagged_after(office, LIMIT) == [1]
    await host.end(job, "died")
    await office.do(Spawn(item=1))
    assert await flagged_after(office, LIMIT) == []  # queued
    await host.take()
    assert await flagged_after(office, LIMIT - 1) == []
    assert await flagged_after(office, 1) == [1]


@pytest.mark.parametrize("op", [Need(item=1, kind="decide", question="Which?"), Done(item=1)])
async def test_a_thread_that_is_not_working_is_left_alone(office, job, op):
    await office.do(op)
    assert await flagged_after(office, LIMIT) == []


async def test_a_thread_worked_by_hand_is_left_alone(office):
    await office.do(NewThread(project="web", text="Mine."))
    await office.do(Accept(item=1))
    assert await flagged_after(office, LIMIT) == []


@pytest.mark.parametrize(("filer", "resting"), [("user", "idle"), ("lead-web", "acknowledged")])
async def test_a_reap_rests_the_thread_and_leaves_its_run_open(office, host, filer, resting):
    await settle(office, reap=True, minutes=15)
    await office.do(Spawn(new="Fix it.", project="web", actor=filer))
    await host.take()
    assert await flagged_after(office, 15 * 60) == [1]
    assert (await office.do(Show(item=1)))["state"] == resting
    assert (await host.poll()).start == () and await office.pushes() == []
    with pytest.raises(Refusal, match="already has an open run"):
        await office.do(Spawn(item=1))
    await office.do(CancelRun(item=1, note="gone for good", abandon=True))
    assert (await office.do(Spawn(item=1)))["run"]


async def test_a_reaped_worker_that_speaks_again_is_watched_again(office, job):
    await settle(office, reap=True)
    assert await flagged_after(office, LIMIT) == [1]
    await worker_posts(office, job)
    assert (await office.do(Show(item=1)))["state"] == "working"
    assert await flagged_after(office, LIMIT) == [1]


async def test_notify_pushes_once(office, job):
    await settle(office, notify=True)
    await flagged_after(office, LIMIT)
    await flagged_after(office, LIMIT)
    assert [push["item"] for push in await office.pushes()] == [1]


async def test_a_dry_run_says_what_would_be_done_and_writes_nothing(office, job):
    await settle(office, reap=True, notify=True)
    before = await office.do(Show(item=1))
    office.now += LIMIT
    [would] = await office.do(Reconcile(dry_run=True))
    assert (would["silent_minutes"], would["actions"]) == (240, ["announce", "reap", "notify"])
    assert await office.do(Show(item=1)) == before and await office.pushes() == []
    assert await office.do(Reconcile()) == [would]


async def test_settings_belong_to_one_account(office, job):
    await office.do(AddAccount(name="second"))
    second = Caller(2, "user")
    await office.do(ChangeSettings(worker_silence={"minutes": 15}), second)
    await office.do(Spawn(new="Theirs.", project="web"), second)
    await office.host(caller=second).take()
    office.now += 15 * 60
    assert await office.do(Reconcile(), OPERATOR) == []
    assert [flag["item"] for flag in await office.do(Reconcile(), second)] == [2]


async def test_a_server_that_has_just_started_lets_recovery_speak_first(office, job):
    office.now += LIMIT * 2
    restarted = Hub(office.db, office.hub.config, office.hub.instance, {})
    office.now += await office.transact(partial(reconciler.duty, restarted))
    assert await silent_notes(office) == []
    assert await office.transact(partial(reconciler.duty, restarted)) == 15 * 60
    assert len(await silent_notes(office)) == 1


async def test_another_server_makes_a_dead_ones_round_at_most_a_minute_late(office, job):
    dead, other = office.hub, Hub(office.db, office.hub.config, "other", {})
    for hub in (dead, other):  # their head start
        await office.transact(partial(reconciler.duty, hub))
    office.now += LIMIT - 100
    due = office.now + await office.transact(partial(reconciler.duty, dead))
    office.now += 1
    wait = 0
    while not await silent_notes(office):
        office.now += wait
        wait = await office.transact(partial(reconciler.duty, other))
    assert due <= office.now <= due + 60


async def test_a_host_unheard_for_90_seconds_shows_as_unreachable(office, host, job):
    async def state_after(seconds):
        office.now += seconds
        return (await office.do(Ps()))[0]["state"]

    assert [await state_after(90), await state_after(1)] == ["running", "unreachable"]
    await host.poll()
    assert await state_after(0) == "running"


async def test_the_status_line_stops_claiming_silence_once_the_worker_posts(office, job):
    await flagged_after(office, LIMIT)
    await worker_posts(office, job)
    assert (await office.do(Show(item=1)))["status"] == "worker running"
