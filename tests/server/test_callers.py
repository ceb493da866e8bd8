"""Who the hub takes a caller for, and the bounds that follow from that."""

import pytest

from cruxd.protocol.changes.operations import AddAgent
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Activity, Answer, Need, NewThread, Tail
from cruxd.server.hub import OPERATOR, Caller, Hub
from cruxd.server.threads.thread_limits import UNHEARD
from cruxd.system.errors import Refusal


@pytest.fixture(params=["added", "tailing", "between two tails"])
async def ann(request, office):
    """The name of an outside agent, in each way that the server can know of it."""
    if request.param == "added":
        await office.do(AddAgent(name="ann", project="web", outside=True))
    else:
        await office.do(Tail(project="web", actor="ann"))
        office.now += 3600 if request.param == "between two tails" else 0
    return "ann"


@pytest.fixture
async def item(office):
    return (await office.do(NewThread(project="web", text="Hard.")))["id"]


async def refusal(office, op):
    with pytest.raises(Refusal) as refused:
        await office.do(op)
    return refused.value


@pytest.mark.parametrize(
    ("caller", "signed", "expected"),
    [
        (OPERATOR, None, ("user", "human")),
        (Caller(1, "user"), "deploy-script", ("deploy-script", "human")),
        (OPERATOR, "lead-web", ("lead-web", "lead")),
        (Caller(1, "user"), "ann", ("ann", "outside")),
        (Caller(2, "user"), "ann", ("ann", "human")),
        (Caller(1, "lead", "lead-web"), "user", ("lead-web", "lead")),
        (Caller(1, "crew", "ann"), "user", ("ann", "crew")),
        (Caller(1, "worker", "worker-1"), "lead-web", ("worker-1", "worker")),
    ],
)
async def test_a_handler_is_told_the_name_and_kind_of_its_caller(office, caller, signed, expected):
    async def echo(tx, caller, op):
        return caller.name, caller.kind

    await office.do(Tail(project="web", actor="ann"))
    await office.do(Tail(project="web", actor="user"))
    hub = Hub(office.db, lambda: office.config, "test", {Activity: echo})
    assert await hub.perform(caller, Activity(text="Hello.", actor=signed)) == expected


async def test_an_outside_agent_spawns_three_times_until_a_human_speaks(office, ann, item):
    host = office.host()
    for _ in range(3):
        await office.do(Spawn(item=item, actor=ann))
        await host.end(*await host.take())
    await office.do(Activity(item=item, text="Once more.", actor=ann))
    assert "since a human last spoke" in str(await refusal(office, Spawn(item=item, actor=ann)))
    await office.do(Activity(item=item, text="Go on."))
    assert (await office.do(Spawn(item=item, actor=ann)))["item"] == item


async def test_the_daily_cap_stops_an_outside_agents_runs(office, ann, item):
    host = office.host(unattended_usd_per_day=5)
    await office.do(Spawn(item=item, actor=ann))
    await host.end(*await host.take(), cost_usd=5)
    await office.do(Spawn(item=item, actor=ann))
    assert not await host.take()
    office.now += 25 * 3600
    assert len(await host.take()) == 1


async def test_an_outside_agent_cannot_answer_its_own_need(office, ann, item):
    await office.do(Need(item=item, kind="decide", question="May I?", actor=ann))
    assert (await refusal(office, Answer(item=item, text="Yes.", actor=ann))).code == "forbidden"
    assert (await office.do(Answer(item=item, text="No.")))["status"] == "answered"


async def test_an_outside_agent_cannot_open_new_threads_for_ever(office, ann):
    again = NewThread(project="web", text="Again.", actor=ann)
    for _ in range(UNHEARD):
        await office.do(again)
    for op in (again, Spawn(new="Again.", project="web", actor=ann)):
        assert (await refusal(office, op)).code == "needs_human"
    await office.do(Activity(item=1, text="Go on."))
    assert (await office.do(again))["state"] == "idle"


@pytest.mark.parametrize("name", ["supervisor", "checks", "Forge", "schedule-nightly"])
async def test_no_crew_member_takes_a_name_that_cruxd_signs_with(office, name):
    assert "kept for cruxd" in str(await refusal(office, AddAgent(name=name, project="web")))
