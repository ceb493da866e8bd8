"""Held changes, the stalls that only the owner can end, and nudges that are sent twice."""

import pytest

from cruxd.protocol.branches.merging import Merge, MergeMany
from cruxd.protocol.changes.operations import (
    AddChange,
    Complete,
    EditChange,
    ReviewChange,
    RunGate,
    SwarmAssign,
    SwarmNudge,
    SwarmStop,
)
from cruxd.protocol.hosts.operations import Pause
from cruxd.protocol.leads.operations import StartLead, StopLead
from cruxd.protocol.messages.operations import Say
from cruxd.protocol.runs.digest import Digest
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Needs, NewThread, Show, Tail
from cruxd.system.errors import Refusal
from tests.server.test_coordinator import (  # noqa: F401
    APPROVE,
    LEAD,
    begin,
    gate_file,
    to_review,
    with_host,
)
from tests.support.team import Team

pytestmark = pytest.mark.anyio


@pytest.fixture
def team(office):
    return Team(office)


async def start_lead(team):
    await team.office.do(StartLead(project="web", host=team.host.id, backend="native"))


async def approved(team):
    item = await begin(team)
    await to_review(team, item)
    await team.end(item, report=APPROVE)
    return item


async def stall(team, item):
    for _ in range(20):
        for busy in list(team.jobs):
            await team.end(busy)
        await team.settle(after=30)


async def test_a_change_is_marked_in_events_in_a_leads_turn_and_in_show(office, team):
    await team.change("early", ready=False)
    await start_lead(team)
    item = await team.change("fix", ready=False)
    plain = (await office.do(NewThread(project="web", text="Plain.")))["id"]
    events = (await office.do(Tail(after=1, topics=("items",)), LEAD))["events"]
    assert [event["change"] for event in events if event["item"]] == ["fix", None]
    for thread, marks in ((item, ("fix", True)), (plain, (None, False))):
        shown = await office.do(Show(item=thread))
        assert (shown["change"], shown["held"]) == marks
    await team.settle()
    assert '"change": "fix"' in team.jobs[None].brief and "early" in team.jobs[None].brief


@pytest.mark.parametrize("ready", [True, False])
async def test_a_lead_starts_no_worker_on_a_change(office, team, ready):
    item = await team.change("fix", ready=ready)
    for op in (Spawn(item=item), Say(item=item, text="Do it.")):
        with pytest.raises(Refusal, match="is the change fix" if ready else "is held"):
            await office.do(op, LEAD)
    assert (await office.do(Spawn(item=item)))["item"] == item


async def test_a_held_change_is_moved_by_no_rule_and_no_lead_until_it_is_ready(office, team):
    item = await begin(team)
    await office.do(EditChange(slug="fix", ready=False))
    team.commit(item)
    await team.end(item)
    await team.settle(after=86400)
    assert not team.jobs and len(await team.messages()) == 1 and not await office.pushes()

    await office.do(EditChange(slug="fix", ready=True))
    await team.settle()
    await team.end(item, report=APPROVE)
    assert await office.do(Needs())
    await office.do(EditChange(slug="fix", ready=False))
    assert not await office.do(Needs())
    for op in (
        SwarmAssign(agent="ann", slug="fix"),
        ReviewChange(slug="fix"),
        Merge(item=item),
        RunGate(slug="fix", gate="push"),
        Complete(slug="fix"),
    ):
        with pytest.raises(Refusal, match="is held"):
            await office.do(op, LEAD)
    [left_out] = (await office.do(MergeMany(ready=True)))["results"]
    assert left_out["status"] == "skipped" and "held" in left_out["detail"]
    assert (await with_host(team, Merge(item=item, wait=30)))["status"] == "merged"


async def test_a_lead_lifts_its_own_holds_and_none_of_the_owners(office, team):
    await team.change("fix", ready=False)
    await office.do(AddChange(project="web", slug="mine", text="Tidy up."), LEAD)
    for ready in (True, False, True, False):
        assert (await office.do(EditChange(slug="mine", ready=ready), LEAD))["ready"] == ready
    await office.do(EditChange(slug="mine", ready=False))
    for slug in ("fix", "mine"):
        await office.do(EditChange(slug=slug, ready=False), LEAD)  # This does not make it its own.
        with pytest.raises(Refusal, match="The owner holds"):
            await office.do(EditChange(slug=slug, ready=True), LEAD)
    with pytest.raises(Refusal, match="does not allow"):
        await office.do(Pause(paused=False), LEAD)


async def test_a_held_change_asks_for_no_lead_and_the_owners_assignment_readies_it(office, team):
    await team.agent("ann")
    await team.change("fix", ready=False)
    await team.settle(after=3600)
    assert not await office.do(Needs())
    assert (await office.do(SwarmAssign(agent="ann", slug="fix")))["ready"]


async def test_with_no_running_lead_a_stall_reaches_the_owner_once(office, team):
    item = await begin(team)
    await stall(team, item)
    [need] = await office.do(Needs())
    assert "3 nudges" in need["question"] and "lead-web is not running" in need["question"]
    assert len((await team.board())["decisions"]) == len(await office.pushes()) == 1
    page = await office.do(Digest())
    assert not page["reported"] and page["needs"][0]["command"] == "cruxd swarm nudge ann TEXT"

    await office.do(Say(item=item, text="Look in auth.py."))
    await team.settle()
    assert team.jobs[item].kind == "crew" and "Look in auth.py." in team.jobs[item].brief


async def test_a_stall_is_the_leads_for_as_long_as_it_runs(office, team):
    item = await begin(team)
    await start_lead(team)
    await stall(team, item)
    assert "3 nudges" in (await team.texts("lead-web"))[-1] and not await office.do(Needs())
    await office.do(StopLead(project="web", host=team.host.id))
    await team.settle()
    assert len(await office.do(Needs())) == 1


async def test_a_change_that_no_agent_can_take_does_not_wait_in_silence(office, team):
    await team.grant("spawn")
    item = await team.change("fix")
    await team.settle(after=1800)
    [need] = await office.do(Needs())
    assert "`cruxd agent add NAME`" in need["question"]
    await team.agent("ann")
    await team.settle()
    assert item in team.jobs and not await office.do(Needs())


async def test_a_lead_is_not_told_to_run_what_it_may_not(office, team):
    team.host.offer = team.host.offer.model_copy(update={"lead_may": {"web": ("push",)}})
    await start_lead(team)
    item = await approved(team)
    assert (await office.do(Digest()))["needs"][0]["command"] == f"cruxd merge {item}"
    await with_host(team, Merge(item=item, wait=30))
    await team.settle()
    heard = " ".join(e["text"] for e in (await office.do(Tail(after=0), LEAD))["events"])
    assert f"merge {item}" not in heard and "crux change run fix push" in heard
    assert not await office.do(Needs())


async def test_the_same_nudge_twice_is_delivered_once(office, team):
    async def nudge(text="Hurry."):
        return (await office.do(SwarmNudge(agent="ann", text=text)))["repeated"]

    await team.agent("ann")
    assert [await nudge(), await nudge()] == [False, True]
    await team.settle()
    assert team.jobs[None].brief.count("Hurry.") == 1
    await team.end(None)
    assert await nudge() and not team.jobs
    office.now += 600
    assert not await nudge()
    await office.do(SwarmStop(agent="ann"))  # This drops the nudge before it is heard.
    assert [await nudge(), await nudge("Wait."), await nudge()] == [False] * 3


async def test_a_nudge_to_a_busy_agent_goes_through_the_threads_inbox_once(office, team):
    item = await begin(team)
    for _ in range(2):
        await office.do(SwarmNudge(agent="ann", text="Hurry."))
    assert [mail.letter.text for mail in (await team.host.poll()).mail] == ["Hurry."]
    assert (await office.do(Show(item=item)))["activities"][-1]["message"] == "waiting"
