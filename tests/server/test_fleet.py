"""Many hosts on one queue."""

import asyncio

import pytest

from cruxd.protocol.hosts.operations import Drain, ForgetHost, Hosts, Pause
from cruxd.protocol.hosts.polling import TakeWork
from cruxd.protocol.runs.operations import CancelRun, Ps, Spawn
from cruxd.server import features
from cruxd.system.errors import Refusal
from tests.support.waiting import parked

pytestmark = pytest.mark.anyio


async def spawn(office, project="web", **fields):
    return await office.do(Spawn(new="A task.", project=project, **fields))


async def waiting(host):
    poll = TakeWork(host=host.id, turn=host.turn, offer=host.offer, holding=host.holding, wait=600)
    return await parked(host.office, poll)


async def states(office):
    return {row["name"]: row["state"] for row in await office.do(Hosts())}


async def test_hosts_are_listed_with_their_projects_capacity_load_and_gate(office):
    await spawn(office)
    await spawn(office, "api")
    await office.host(name="gone", projects=()).poll()
    office.now += 100
    await office.host(name="full", max_workers=1).take()
    await office.host(name="slow", projects=("docs", "api"), starts_per_hour=1).take()
    await office.host(name="idle", max_workers=4).take()

    keys = ("name", "state", "projects", "workers", "max_workers", "seen_at")
    rows = await office.do(Hosts())
    assert [tuple(row[key] for key in keys) for row in rows] == [
        ("full", "full", ["web"], 1, 1, office.now),
        ("gone", "unreachable", [], 0, 0, office.now - 100),
        ("idle", "ready", ["web"], 0, 4, office.now),
        ("slow", "held", ["api", "docs"], 1, 0, office.now),
    ]
    assert "starts_per_hour" in rows[-1]["why"]


async def test_a_drained_host_finishes_its_runs_and_new_ones_go_elsewhere(office):
    old, new = office.host(name="old"), office.host(name="new")
    await spawn(office)
    [job] = await old.take()
    await office.do(Drain(drained=True, host="old"))
    await spawn(office)
    assert not await old.take()
    assert len(await new.take()) == 1
    assert await states(office) == {"old": "draining", "new": "ready"}

    emptied = await parked(office, Hosts(host="old", wait=600))
    await old.end(job)
    assert [row["state"] for row in await emptied] == ["drained"]
    await office.do(Drain(drained=False, host=old.id))
    await spawn(office)
    assert len(await old.take()) == 1


async def test_a_drain_and_a_pause_are_each_lifted_only_by_their_own_verb(office):
    old, new = office.host(name="old"), office.host(name="new")
    await old.poll(), await new.poll()
    await office.do(Drain(drained=True, host="old"))
    await office.do(Pause(paused=True))
    await office.do(Drain(drained=False, host="new"))
    assert await states(office) == {"old": "drained", "new": "held"}
    assert (await office.do(Pause(paused=False)))["drained"] == ["old"]
    await spawn(office)
    assert not await old.take() and await new.take()


async def test_only_a_host_that_is_gone_and_has_no_run_can_be_forgotten(office):
    old, forget = office.host(name="old"), ForgetHost(host="old")
    await spawn(office)
    [job] = await old.take()
    with pytest.raises(Refusal, match="was heard from"):
        await office.do(forget)
    office.now += 91
    with pytest.raises(Refusal, match="open runs: #1"):
        await office.do(forget)
    await office.do(CancelRun(item=1, note="it is gone", abandon=True))
    await office.do(forget)
    assert await states(office) == {}

    await old.end(job)  # it was not gone after all
    await spawn(office)
    assert await old.take()


async def test_a_conversation_waits_for_the_host_that_has_it(office):
    home, other = office.host(name="home"), office.host(name="other")
    item = (await spawn(office))["item"]
    [job] = await home.take()
    await home.end(job)
    office.now += 100
    await office.do(Spawn(item=item, resume=True))
    assert not await other.take()
    assert [row["why"] for row in await office.do(Ps())] == ["the host home is unreachable"]
    assert [again.resume for again in await home.take()] == [home.session(job)]


async def test_a_queued_run_does_not_wake_every_waiting_host(office, monkeypatch):
    polls = [await waiting(office.host(name=f"host{n}")) for n in range(12)]
    looks, take_work = [], features.HANDLERS[TakeWork]

    async def counted(tx, caller, op):
        looks.append(op.offer.name)
        return await take_work(tx, caller, op)

    monkeypatch.setitem(features.HANDLERS, TakeWork, counted)
    for poll in polls[:3]:  # the longest waiting goes first
        run = (await spawn(office))["run"]
        assert [job.run for job in (await poll).start] == [run]
    assert len(looks) <= 6
    for poll in polls:
        poll.cancel()


async def test_a_host_that_cannot_take_a_run_passes_it_down_the_line(office):
    busy, free = office.host(name="busy"), office.host(name="free")
    await spawn(office, in_place=True)
    await busy.take()
    first, second = await waiting(busy), await waiting(free)
    run = (await spawn(office, in_place=True))["run"]  # the checkout on `busy` is in use
    assert [job.run for job in (await second).start] == [run]
    first.cancel()


async def test_a_burst_reaches_as_many_waiting_hosts_as_it_needs(office):
    polls = [await waiting(office.host(name=f"host{n}", max_workers=1)) for n in range(6)]
    spawned = await asyncio.gather(*(spawn(office) for _ in polls))
    handed = [job.run for work in await asyncio.gather(*polls) for job in work.start]
    assert sorted(handed) == sorted(reply["run"] for reply in spawned)
